"""Progress output, color, `--version`, shell completion and broken pipes."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from netlet.cli import progress_bar
from netlet.cli.demo_data import PENGUINS_PATH

TRAIN_MLP = "train p.csv --target sex --out m --model mlp --max-iter 5"


@pytest.fixture(autouse=True)
def input_file(tmp_path):
    shutil.copy(PENGUINS_PATH, tmp_path / "p.csv")


def test_progress_shows_loss_and_remaining_time(netlet, monkeypatch):
    assert "left\n" not in netlet(TRAIN_MLP).err
    for name in "LINE_INTERVAL_SECONDS", "BAR_DELAY_SECONDS", "BAR_INTERVAL_SECONDS":
        monkeypatch.setattr(progress_bar, name, 0)
    for command in TRAIN_MLP, "train p.csv --target sex --out m --networks 1":
        stderr = netlet(command).err
        assert re.search(r"^training \d+%, loss 0\.\d+, \d+:\d\d left$", stderr, re.MULTILINE)
        assert "\r" not in stderr
    assert netlet(f"{TRAIN_MLP} --quiet").err == netlet(f"-q {TRAIN_MLP}").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert re.search(r"\rtraining +\d+%\|.*\| loss 0\.\d+, \d+:\d\d left", netlet(TRAIN_MLP).err)


def test_no_color_variable_disables_ansi_codes(netlet, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in netlet("info absent", 2).err
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in netlet("info absent", 2).err


def test_version_option_prints_installed_version(netlet, tmp_path, monkeypatch):
    (tmp_path / "netlet-9.8.dist-info").mkdir()
    (tmp_path / "netlet-9.8.dist-info" / "METADATA").write_text("Name: netlet\nVersion: 9.8\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert netlet("--version").out == "netlet 9.8\n"


@pytest.mark.parametrize(
    ("arguments", "expected_completion"),
    [
        ("tu", "plain,tune"),
        ("train p.csv --model hopfield --ru", "plain,--rule"),
        ("train --model gau", "plain,gaussian-rbm"),
        ("info m", "file,m"),
    ],
)
def test_shell_completion_suggests_commands_options_and_files(
    netlet, monkeypatch, arguments, expected_completion
):
    assert "_NETLET_COMPLETE" in netlet("completion zsh").out
    monkeypatch.setenv("_NETLET_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"netlet {arguments}")
    monkeypatch.setenv("COMP_CWORD", str(len(arguments.split())))
    assert netlet("").out == f"{expected_completion}\n"


def test_broken_pipe_exits_with_status_141_and_no_message(netlet, monkeypatch):
    netlet(TRAIN_MLP)
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    for command in "predict m p.csv", "predict m p.csv --json", "info m":
        with open(os.dup(write_descriptor), "w") as pipe, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", pipe)
            assert netlet(command, 141).err == ""
    with open(write_descriptor, "w") as pipe:
        result = subprocess.run(
            [sys.executable, "-m", "netlet", "completion", "zsh"], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (result.returncode, result.stderr) == (141, b"")
