"""Commands preserve existing files and their permissions, and validate the suffix of an output path."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from netlet import load
from netlet.cli import progress_bar
from netlet.cli.demo_data import PENGUINS_PATH
from netlet.training import checkpoint

TRAIN = "train p.csv --target species --networks 1"


@pytest.fixture(autouse=True)
def input_files(tmp_path):
    shutil.copy(PENGUINS_PATH, tmp_path / "p.csv")
    rng = np.random.default_rng(0)
    np.save(tmp_path / "bits.npy", rng.integers(2, size=(200, 6)))
    np.savez(tmp_path / "images.npz", X=rng.random((60, 8, 8)), y=np.arange(60) % 2)


@pytest.fixture
def interrupt_training(monkeypatch):
    def raise_interrupt(self, fraction_done, loss):
        if fraction_done and fraction_done > 0.3:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress_bar.ProgressDisplay, "__call__", raise_interrupt)


@pytest.mark.usefixtures("interrupt_training")
@pytest.mark.parametrize(
    "command",
    [
        TRAIN,
        "train p.csv --target species --model mlp",
        "train p.csv --model autoencoder",
        "train bits.npy --model rbm",
        "train images.npz --model conv --target y --epochs 20",
    ],
)
def test_interrupted_run_saves_beside_existing_file(netlet, command):
    existing_path = Path("m.netlet")
    existing_path.write_bytes(b"finished")
    existing_path.chmod(0o600)
    for name in "m.interrupted.netlet", "m.interrupted-2.netlet":
        output = netlet(f"{command} --out m.netlet --json", expected_status=130)
        assert f"saved the interrupted model to {name}" in output.err
        assert json.loads(output.out)["interrupted"] is True
        assert Path(name).stat().st_mode == existing_path.stat().st_mode
    assert existing_path.read_bytes() == b"finished"
    assert "interrupted" in netlet(f"info {name}").out
    assert hasattr(load(name), "save")


def test_only_interrupted_model_is_marked(netlet, request):
    netlet(f"{TRAIN} --out finished")
    assert "interrupted" not in netlet("info finished").out
    request.getfixturevalue("interrupt_training")
    netlet(f"{TRAIN} --out partial", expected_status=130)
    assert "training of partial was interrupted" in netlet("predict partial p.csv").err


@pytest.mark.usefixtures("interrupt_training")
def test_checkpoint_has_permissions_of_model_file(netlet, monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_INTERVAL_SECONDS", 0)
    Path("m").touch(0o600)
    netlet(f"{TRAIN} --out m", expected_status=130)
    assert Path("m.checkpoint").stat().st_mode == Path("m").stat().st_mode


@pytest.mark.parametrize(
    ("command", "expected_suffix"),
    [
        ("export m --out m.c", ".onnx"),
        ("export m --out copy.netlet", ".onnx"),
        (f"{TRAIN} --out m.onnx", ".netlet"),
        (f"{TRAIN} --out other.CSV", ".netlet"),
        ("tune p.csv --target species --out m.pkl", ".netlet"),
    ],
)
def test_suffix_of_another_format_is_rejected(netlet, command, expected_suffix):
    netlet(f"{TRAIN} --out m")
    assert expected_suffix in netlet(command, expected_status=2).err
    assert not os.path.exists(command.split()[-1])


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
@pytest.mark.parametrize("command", ["--help", "info m", "predict m p.csv", "predict m p.csv --json"])
def test_write_error_on_stdout_prints_one_line_and_exits_with_status_2(netlet, command):
    netlet(f"{TRAIN} --out m")
    with open("/dev/full", "w") as full_device:
        arguments = [sys.executable, "-m", "netlet", *command.split()]
        result = subprocess.run(arguments, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert "No space left on device" in result.stderr
