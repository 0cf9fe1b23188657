"""Held-out accuracy on random labels stays at chance level despite repeated IDs or near-duplicate rows."""

import json

import numpy as np
import polars as pl
import pytest

from netlet import TabularClassifier, load
from netlet.data import shards
from netlet.errors import DataWarning
from netlet.models.conv import training
from netlet.utils.log import forward_messages

MLP_OPTIONS = "--model mlp --hidden-layer-sizes 64 --learning-rate-init 0.02 --max-iter 30"
STREAMED = "--memory-limit 1kB"
LEAK_MESSAGES = {"identifier": "share an identifier in 'patient_id'", "jitter": "are near-duplicates"}


def generate_table(leak_type, entity_count=250):
    """Return four shuffled rows for each entity, and the entity index of each row."""
    rng = np.random.default_rng(0)
    entities = rng.permutation(np.repeat(np.arange(entity_count), 4))
    noise = rng.normal(size=(len(entities), 12)) * (0.001 if leak_type == "jitter" else 0.2)
    frame = pl.DataFrame(rng.normal(size=(entity_count, 12))[entities] + noise)
    if leak_type == "identifier":
        frame = frame.with_columns(patient_id=pl.Series([f"P{code}" for code in entities]))
    return frame.with_columns(y=rng.integers(2, size=entity_count)[entities]), entities


@pytest.mark.parametrize("leak_type", LEAK_MESSAGES)
def test_classifier_scores_at_chance_level(leak_type):
    frame, _ = generate_table(leak_type)
    with pytest.warns(DataWarning) as warnings:
        model = TabularClassifier(n_networks=2, random_state=0).fit(frame.drop("y"), frame["y"])
    assert any(LEAK_MESSAGES[leak_type] in str(warning.message) for warning in warnings)
    assert model.holdout_scores_["accuracy"] < 0.62
    assert model.left_out_ == ({"patient_id": "an identifier"} if leak_type == "identifier" else {})


@pytest.mark.parametrize("leak_type", LEAK_MESSAGES)
@pytest.mark.parametrize(
    "command",
    [
        f"train {MLP_OPTIONS}",
        f"train {MLP_OPTIONS} {STREAMED}",
        f"train --networks 2 {STREAMED}",
        "train --model perceptron",
        "tune --trials 1",
    ],
)
def test_command_scores_at_chance_level(netlet, leak_type, command):
    generate_table(leak_type)[0].write_parquet("t.parquet")
    output = netlet(f"{command} t.parquet --target y --out m --json --jobs 1")
    assert output.err.count(LEAK_MESSAGES[leak_type]) == 1
    assert json.loads(output.out)["holdout_scores"]["accuracy"] < 0.65
    assert "patient_id" not in json.loads(netlet("info m --json").out)["columns"]


@pytest.mark.parametrize(
    ("leak_type", "model_options"), [("identifier", "--networks 1"), ("jitter", MLP_OPTIONS)]
)
def test_learning_curve_scores_at_chance_level(netlet, leak_type, model_options):
    generate_table(leak_type)[0].write_parquet("t.parquet")
    output = netlet(f"curve t.parquet --target y --points 2 --seeds 2 --json --jobs 1 {model_options}")
    assert LEAK_MESSAGES[leak_type] in output.err
    assert np.mean(json.loads(output.out)["scores"]["accuracy"]) < 0.62


def test_use_keeps_an_identifier_as_an_input(netlet):
    generate_table("identifier")[0].write_parquet("t.parquet")
    output = netlet("train t.parquet --target y --networks 1 --use patient_id --out m")
    assert "held out together" not in output.err
    assert "patient_id" in load("m").encoder.column_types


@pytest.mark.parametrize("memory_option", ["", STREAMED])
@pytest.mark.parametrize("option", ["--time day", "--group visit"])
def test_identifier_is_held_out_under_time_or_group(netlet, option, memory_option):
    frame, entities = generate_table("identifier", 500)
    row_indices = np.arange(len(frame))
    frame.with_columns(day=row_indices / 7, visit=2 * entities + row_indices % 2 + 0.5).write_parquet(
        "t.parquet"
    )
    output = netlet(f"train t.parquet --target y --out m --json {MLP_OPTIONS} {option} {memory_option}")
    assert LEAK_MESSAGES["identifier"] in output.err
    assert json.loads(output.out)["holdout_scores"]["accuracy"] < 0.68


@pytest.mark.parametrize("leak_type", LEAK_MESSAGES)
def test_rows_outside_the_sample_share_the_fold_of_their_sampled_group(netlet, monkeypatch, leak_type):
    frame, entities = generate_table(leak_type, 1500)
    frame.write_parquet("t.parquet")
    blocks, add_block = [], shards.DiskShards._append_block

    def record_block(self, block, seed):
        blocks.append(block)
        add_block(self, block, seed)

    monkeypatch.setattr(shards.DiskShards, "_append_block", record_block)
    monkeypatch.setattr("netlet.data.profiling.compute_sample_size", lambda *_: 1000)
    output = netlet(f"train t.parquet --target y --networks 1 --out m --json {STREAMED}")
    is_trained = np.concatenate([block.training_mask[:, 0] for block in blocks])
    scores = json.loads(output.out)["holdout_scores"]
    holdout_counts = np.bincount(entities, ~is_trained)
    # If rows were assigned to folds independently, only about 2 entities would be held out entirely.
    assert np.count_nonzero(holdout_counts == 4) > 0.7 * scores["rows"]
    assert scores["accuracy"] < 0.62


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_duplicate_images_are_held_out_together(jitter):
    rng, messages = np.random.default_rng(0), []
    originals = rng.permutation(np.repeat(np.arange(100), 4))
    images = rng.normal(size=(100, 8, 8, 1))[originals] + jitter * rng.normal(size=(400, 8, 8, 1))
    y = originals % 2
    with forward_messages(messages.append):
        holdout_indices = training.select_holdout(images, y, 0.2, 0)
    assert len(holdout_indices) == 80
    assert set(np.bincount(originals[holdout_indices])) == {0, 4}
    assert messages == ["300 of 400 images are duplicates, and are held out with their originals"]
