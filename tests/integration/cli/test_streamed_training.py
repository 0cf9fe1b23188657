"""`netlet train` with streaming, checkpoints and Dask clusters."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from distributed import LocalCluster

from netlet import load
from netlet.data import shards
from netlet.data.profiling import DatasetProfile
from netlet.distributed import dask_backend
from netlet.training import checkpoint

ROW_COUNT, STREAMED = 12_000, "--memory-limit 300kB"
MODEL_OPTIONS = {
    "table": "--networks 1",
    "mlp": "--model mlp --hidden-layer-sizes 32 --learning-rate-init 0.005",
}


def make_table(row_count, seed):
    """Return a regression table whose target has noise with a standard deviation of 1."""
    rng = np.random.default_rng(seed)
    a, b, shop = rng.normal(size=row_count), rng.normal(size=row_count), rng.integers(4, size=row_count)
    y = np.sin(2 * a) + a * b + shop + rng.normal(size=row_count)
    return pl.DataFrame({"a": a, "b": b, "shop": np.array([*"PQRS"])[shop], "y": y})


@pytest.fixture
def partitioned_table(netlet):
    """Write a table to `parts/` and return it. Also write the test sets `new.parquet` and `shop_z.csv`.

    The rows are sorted by the target. The files differ in size, one is empty, and only the last has shop Z.
    """
    last_rows = make_table(300, 2).with_columns(shop=pl.lit("Z"), y=pl.col("y") + 20)
    frame = pl.concat([make_table(ROW_COUNT, 0).sort("y"), last_rows])
    Path("parts").mkdir()
    for index, (row_offset, row_count) in enumerate([(0, 7000), (7000, 0), (7000, 10), (7010, ROW_COUNT)]):
        frame.slice(row_offset, row_count).write_parquet(f"parts/{index}.parquet")
    make_table(20_000, 1).write_parquet("new.parquet")
    last_rows.write_csv("shop_z.csv")
    return frame


def evaluate_rmse(netlet, model, data_path="new.parquet"):
    return json.loads(netlet(f"evaluate {model} {data_path} --json").out)["rmse"]


def list_temporary_files():
    return [path.name for path in Path().iterdir() if path.name.startswith(".") or "checkpoint" in path.name]


@pytest.mark.parametrize("model_type", MODEL_OPTIONS)
def test_streamed_training_scores_as_well_as_in_memory(netlet, partitioned_table, model_type):
    in_memory = netlet(f"train parts --target y --out in_memory {MODEL_OPTIONS[model_type]}")
    streamed = netlet(
        f"train parts/*.parquet --target y --out streamed {MODEL_OPTIONS[model_type]} {STREAMED}"
    )
    assert "streamed" not in in_memory.err
    assert "more than 300 kB of memory, so it is streamed" in streamed.err
    assert evaluate_rmse(netlet, "streamed") < 1.02 * evaluate_rmse(netlet, "in_memory")
    assert evaluate_rmse(netlet, "streamed", "shop_z.csv") < 2
    assert in_memory.out.partition("Held-out")[0] == streamed.out.partition("Held-out")[0]
    assert load("streamed").baseline == pytest.approx(partitioned_table["y"].mean(), rel=1e-12)
    assert not list_temporary_files()


@pytest.mark.parametrize("model_type", MODEL_OPTIONS)
def test_streaming_encodes_values_that_are_absent_from_sample(netlet, monkeypatch, model_type):
    monkeypatch.setattr("netlet.data.profiling.compute_sample_size", lambda *_: 500)
    frame = (
        make_table(6000, 0)
        .with_row_index("n")
        .with_columns(rare=pl.lit(0.0), y=(pl.col("y") > 2).cast(pl.String))
    )
    frame[5999, "y"], frame[5999, "shop"], frame[5998, "rare"], frame[5997, "b"] = "odd", "Z", 7.0, None
    frame[17, "y"] = None
    frame.write_csv("t.csv")
    output = netlet(
        f"train t.csv --target y --out m --class-weight balanced {MODEL_OPTIONS[model_type]} {STREAMED}"
    )
    assert "into 3 classes" in output.out
    assert re.search(
        r"n +dropped: an identifier.*b +number, 1 missing.*5 values.*rare +number", output.out, re.DOTALL
    )
    assert "dropped 1 of 6,000 rows with a missing target" in output.err
    assert load("m").baseline * 5999 == pytest.approx(
        frame["y"].drop_nulls().value_counts().sort("y")["count"]
    )
    assert netlet("predict m t.csv").out.startswith("prediction,p_false,p_odd,p_true\n")


@pytest.fixture
def get_training_mask(monkeypatch):
    """Return a function that gives the training mask, (row_count, fold_count), of all sharded rows."""
    blocks, append_block = [], shards.DiskShards._append_block

    def record_block(self, block, seed):
        blocks.append(block)
        append_block(self, block, seed)

    monkeypatch.setattr(shards.DiskShards, "_append_block", record_block)
    monkeypatch.setattr("netlet.data.profiling.compute_sample_size", lambda *_: 1000)
    return lambda: np.concatenate([block.training_mask for block in blocks])


def test_streamed_folds_respect_groups_and_time_order(netlet, get_training_mask):
    frame = make_table(5000, 0).with_columns(team=pl.int_range(5000) * 7 % 1500, day=pl.int_range(5000) // 10)
    frame.write_parquet("t.parquet")
    netlet(f"train t.parquet --target y --group team --time day --networks 2 --out m {STREAMED}")
    masked_frame = frame.with_columns(
        in_fold_0=get_training_mask()[:, 0], in_fold_1=get_training_mask()[:, 1]
    )
    assert masked_frame.group_by("team").agg(pl.col("in_fold_1").n_unique())["in_fold_1"].max() == 1
    assert masked_frame.filter("in_fold_0")["day"].max() == pytest.approx(400, abs=25)
    assert masked_frame.filter("in_fold_1")["day"].max() == 499
    assert masked_frame["in_fold_1"].mean() == pytest.approx(0.8, abs=0.06)


def test_streamed_duplicates_share_fold_unless_table_has_few_distinct_rows(netlet, get_training_mask):
    pl.concat([make_table(2500, 0)] * 2).write_parquet("duplicates.parquet")
    netlet(f"train duplicates.parquet --target y --networks 1 --out m {STREAMED}")
    assert np.array_equal(get_training_mask()[:2500], get_training_mask()[2500:])
    make_table(5000, 0).select("shop", y=pl.col("y") > 1).write_parquet("low_cardinality.parquet")
    netlet(f"train low_cardinality.parquet --target y --networks 1 --out m {STREAMED}")
    frame = pl.read_parquet("low_cardinality.parquet").with_columns(is_trained=get_training_mask()[5000:, 0])
    assert frame.group_by("shop", "y").mean()["is_trained"].is_between(0.6, 0.95).all()


def test_streamed_early_stopping_excludes_validation_rows_from_training(netlet, get_training_mask):
    make_table(5000, 0).write_parquet("t.parquet")
    netlet(f"train t.parquet --target y --out m {MODEL_OPTIONS['mlp']} --early-stopping {STREAMED}")
    assert np.count_nonzero(~get_training_mask().any(axis=1)) == pytest.approx(80, abs=5)
    assert load("m").estimator.best_validation_score_ > 0.5


def test_streamed_mlp_trains_on_high_cardinality_column(netlet, partitioned_table):
    towns = "t" + (pl.int_range(pl.len()) % 40).cast(pl.String)
    partitioned_table.with_columns(town=towns).write_parquet("t.parquet")
    output = netlet(f"train t.parquet --target y --out m --json {MODEL_OPTIONS['mlp']} {STREAMED}")
    assert json.loads(output.out)["holdout_scores"]["rmse"] < 1.2


def test_streamed_report_uses_input_row_numbers(netlet, partitioned_table):
    partitioned_table[4321, "y"] = -30.0
    partitioned_table.write_parquet("t.parquet")
    netlet(f"train t.parquet --target y --out m --networks 1 --report r.html --keep-outliers {STREAMED}")
    assert ">4,322<" in Path("r.html").read_text("utf-8")


def test_invalid_streaming_and_checkpoint_options_are_rejected(netlet, partitioned_table):
    command = "train parts --target y --out m"
    error = netlet("train parts --model rbm --out m --resume", 2).err
    assert "--resume does not apply to the model type rbm" in error
    error = netlet(f"{command} --model mlp --solver lbfgs --cluster x", 2).err
    assert "--cluster does not apply to --solver" in error
    assert "such as 500MB" in netlet(f"{command} --memory-limit 12", 2).err
    assert "--scratch nowhere is not a directory" in netlet(f"{command} --scratch nowhere", 2).err
    Path("m.checkpoint").write_text("not a checkpoint")
    assert "move it or delete it" in netlet(command, 2).err
    Path("m.checkpoint").unlink()
    partitioned_table.drop("b").write_parquet("parts/9.parquet")
    assert re.search(r"9\.parquet.*'b'", netlet(f"{command} {STREAMED}", 2).err)
    assert not list_temporary_files()


class SimulatedCrash(BaseException):
    """Aborts a command, bypassing its handlers for `Exception` and `KeyboardInterrupt`."""


def crash_after_saves(monkeypatch, save_count):
    """Request a checkpoint at every step, and raise `SimulatedCrash` after `save_count` requests.

    For speed, only every fifth request and the last one write the file.
    """
    save, call_count = checkpoint.CheckpointManager.save, 0

    def save_or_crash(manager):
        nonlocal call_count
        call_count += 1
        if call_count % 5 == 0 or call_count == save_count:
            save(manager)
        manager.next_save_time = 0
        if call_count == save_count:
            raise SimulatedCrash

    monkeypatch.setattr(checkpoint, "MIN_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint.CheckpointManager, "save", save_or_crash)


@pytest.mark.parametrize("memory_option", ["", STREAMED])
@pytest.mark.parametrize(
    ("options", "save_counts"),
    [
        ("--networks 2", (3, 7, 9)),
        (f"{MODEL_OPTIONS['mlp']} --max-iter 9 --early-stopping --dropout 0.1", (4, 5, 3)),
        (f"{MODEL_OPTIONS['mlp']} --max-iter 9 --solver soap", (4, 5)),
    ],
)
def test_resumed_training_writes_identical_model_file(
    netlet, monkeypatch, memory_option, options, save_counts
):
    noise = {f"noise{j}": np.random.default_rng(j + 9).normal(size=4500) for j in range(3)}
    make_table(4500, 0).with_columns(**noise).write_parquet("t.parquet")
    command = f"train t.parquet --target y {options} {memory_option}"
    netlet(f"{command} --out uninterrupted")
    for save_count in save_counts:
        with monkeypatch.context() as patch:
            crash_after_saves(patch, save_count)
            with pytest.raises(SimulatedCrash):
                netlet(f"{command} --out m --resume")
    assert "other data or options" in netlet(f"{command} --out m --resume --seed 1", 2).err
    assert "other data or options" in netlet(f"{command} --out m --resume --drop a", 2).err
    assert "resuming from m.checkpoint" in netlet(f"{command} --out m --resume --jobs 1").err
    assert Path("m").read_bytes() == Path("uninterrupted").read_bytes()
    assert not list_temporary_files()


def test_resume_after_kill_removes_stale_shards(netlet):
    make_table(4500, 0).write_parquet("t.parquet")
    command = f"train t.parquet --target y --networks 2 {STREAMED} --out"
    program = (
        "import netlet.training.checkpoint as c, netlet.cli as cli; c.MIN_INTERVAL_SECONDS = 0; cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", program, *command.split(), "m"]) as process:
        while not Path("m.checkpoint").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert not Path("m").exists()
    assert any(name.startswith(".netlet-parts") for name in list_temporary_files())
    netlet(f"{command} m --resume")
    netlet(f"{command} uninterrupted")
    assert Path("m").read_bytes() == Path("uninterrupted").read_bytes()
    assert not [name for name in list_temporary_files() if "parts" in name or "checkpoint" in name]


@pytest.mark.usefixtures("eager_replicas")
def test_cluster_training_streams_and_resumes(netlet, partitioned_table, monkeypatch):
    command = f"train parts --target y --networks 1 {STREAMED} --out"
    # In-process workers start faster, and TCP still serializes the tasks. `--cluster local` uses a process.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False, "protocol": "tcp"}
    with mock.patch.dict(os.environ), LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        address = cluster.scheduler_address
        netlet(f"{command} uninterrupted --cluster {address}")
        with monkeypatch.context() as patch:
            crash_after_saves(patch, 8)
            with pytest.raises(SimulatedCrash):
                netlet(f"{command} m --cluster {address}")
    netlet(f"{command} m --resume --cluster local --jobs 1")
    assert Path("m").read_bytes() == Path("uninterrupted").read_bytes()
    netlet("train parts --target y --networks 1 --out in_memory")
    assert evaluate_rmse(netlet, "m") < 1.02 * evaluate_rmse(netlet, "in_memory")
    assert not list_temporary_files()


def test_unreachable_scheduler_is_reported_before_table_is_read(netlet, monkeypatch):
    monkeypatch.setattr(dask_backend, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        error = netlet(f"train absent.csv --target y --out m --cluster {address}", 2).err
    assert f"cannot reach a Dask scheduler at {address}" in error
    assert error.count("\n") == 1


@pytest.mark.parametrize("memory_option", ["", STREAMED])
def test_class_absent_from_sample_is_learned_and_scored(netlet, monkeypatch, memory_option):
    monkeypatch.setattr("netlet.data.profiling.compute_sample_size", lambda *_: 400)
    monkeypatch.setattr(
        "netlet.models.table.ensemble_training._sample_rows", lambda rows, max_count, rng: rows[-150:]
    )
    frame = (
        make_table(20_000, 0)
        .select("a", "b", y=pl.col("a") > 3)
        .sort("y", descending=True, maintain_order=True)
    )
    frame.write_parquet("t.parquet")
    command = (
        f"train t.parquet --target y --out m --networks 1 --class-weight balanced --json {memory_option}"
    )
    holdout_scores = json.loads(netlet(command).out)["holdout_scores"]
    assert holdout_scores["baseline_balanced_accuracy"] == pytest.approx(0.5)
    assert holdout_scores["baseline_accuracy"] == pytest.approx(1 - frame["y"].mean(), abs=0.001)
    assert json.loads(netlet("evaluate m t.parquet --json").out)["balanced_accuracy"] > 0.8


def test_sample_includes_target_extremes(netlet, monkeypatch):
    monkeypatch.setattr("netlet.data.profiling.compute_sample_size", lambda *_: 100)
    frame = make_table(6000, 0).with_columns(pl.col("y").exp())
    frame[4000, "y"] = -5.0
    frame.write_parquet("t.parquet")
    command = f"train t.parquet --target y --out m {MODEL_OPTIONS['mlp']} --loss poisson {STREAMED}"
    assert "y has -5.0" in netlet(command, 2).err


def test_infinite_feature_outside_sample_does_not_make_mlp_diverge(netlet, monkeypatch):
    monkeypatch.setattr("netlet.data.profiling.compute_sample_size", lambda *_: 300)
    frame = make_table(6000, 0)
    frame[4000, "a"] = float("inf")
    frame.write_parquet("t.parquet")
    output = netlet(f"train t.parquet --target y --out m --json {MODEL_OPTIONS['mlp']} {STREAMED}")
    assert json.loads(output.out)["holdout_scores"]["rmse"] < 1.3


def test_sample_is_unbiased_for_table_generated_with_same_seed():
    frame = pl.DataFrame({"y": np.random.default_rng(0).random(100_000)})
    assert DatasetProfile(frame.iter_slices(), "y", 0, 0).sample["y"].mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("memory_option", ["", "--memory-limit 1kB"])
def test_mlp_holdout_excludes_duplicates_of_training_rows(netlet, memory_option):
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(300, 20))).rename({"column_0": "y"})
    pl.concat([noise] * 10).write_parquet("t.parquet")
    output = netlet(
        f"train t.parquet --target y --out m --json {MODEL_OPTIONS['mlp']} --max-iter 40 {memory_option}"
    )
    scores = json.loads(output.out)["holdout_scores"]
    assert scores["rmse"] > scores["baseline_rmse"]


def test_memory_estimate_includes_class_count(netlet):
    labels = "c" + (pl.int_range(3000) % 100).cast(pl.String)
    make_table(3000, 0).with_columns(y=labels).write_parquet("t.parquet")
    command = "train t.parquet --out m --networks 1 --time-limit 0.1 --memory-limit 2MB --target"
    assert "streamed" not in netlet(f"{command} a").err
    assert "streamed" in netlet(f"{command} y").err


def test_sigterm_removes_temporary_files_and_restores_handler(netlet, partitioned_table, monkeypatch):
    monkeypatch.setattr(
        checkpoint.CheckpointManager, "on_step", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    netlet(f"train parts --target y --out m {STREAMED}", 128 + signal.SIGTERM)
    assert not list_temporary_files()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
