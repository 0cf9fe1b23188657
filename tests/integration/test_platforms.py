"""Simulated behavior of Windows."""

import io
import sys
from importlib.resources import files

import pytest

from netlet import TabularClassifier, read_table
from netlet.cli import main

PENGUINS_PATH = str(files("netlet") / "data" / "penguins.csv")


def test_cp1252_output_escapes_unencodable_column_name(tmp_path, monkeypatch):
    read_table(PENGUINS_PATH).rename({"island": "島"}).write_csv(tmp_path / "p.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output := io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["train", "p.csv", "--target", "species", "--out", "m"])
    assert b"\\u5cf6" in output.getvalue()


def test_time_limit_works_when_a_step_is_shorter_than_the_clock_resolution(monkeypatch):
    monkeypatch.setattr("netlet.models.table.cross_validation.monotonic", lambda: 0.0)
    table = read_table(PENGUINS_PATH)
    model = TabularClassifier(time_limit=600, random_state=0).fit(table.drop("species"), table["species"])
    assert model.holdout_scores_["accuracy"] > 0.95
