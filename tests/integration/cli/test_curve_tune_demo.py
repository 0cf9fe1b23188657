"""The commands `curve`, `tune` and `demo`."""

import json
import os
import re
import shutil
import signal
import sys
import time

import numpy as np
import polars as pl
import pytest
from PIL import Image

from netlet import load
from netlet.cli.commands.demo import DEMO_NAMES, PENGUINS_PATH
from netlet.estimators.mlp import search as mlp_search
from netlet.workflows.learning_curve import estimate_improvement


@pytest.fixture(autouse=True)
def input_file(tmp_path):
    shutil.copy(PENGUINS_PATH, tmp_path / "p.csv")


def test_curve_reports_that_more_data_helps_for_signal_but_not_noise(netlet):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 20))
    table = pl.DataFrame(X).with_columns(y=X.sum(axis=1) + rng.normal(size=400), noise=rng.normal(size=400))
    table.write_csv("t.csv")
    command = "curve t.csv --points 2 --seeds 3"
    result = json.loads(netlet(f"{command} --target y --model mlp --hidden-layer-sizes 16 --json").out)
    assert (result["rows"], np.shape(result["scores"]["rmse"])) == ([160, 320], (3, 2))
    assert result["more_data_helps"] is True
    assert "probably help" not in netlet(f"{command} --target noise --networks 1").out


def test_curve_saves_figure_and_is_independent_of_thread_count(netlet):
    command = "curve p.csv --target species --model perceptron --seeds 2"
    stdout = netlet(f"{command} --jobs 2 --out c.png").out
    assert stdout == netlet(f"{command} --jobs 1").out
    assert re.findall(r"^  (\d+) ", stdout, re.MULTILINE) == ["17", "34", "68", "137", "275"]
    assert Image.open("c.png").width > 400


@pytest.mark.parametrize(
    ("later_losses", "expected"),
    [([0.8, 0.82, 0.81], True), ([1, 0.99, 1.01], False), ([0.6, 1.3, 0.9], None)],
)
def test_estimate_improvement_decides_significance(later_losses, expected):
    assert estimate_improvement(np.ones(3), np.array(later_losses)).is_significant is expected


def test_tune_saves_best_trial_and_scores_it_on_separate_test_set(netlet, monkeypatch):
    searches, initialize = [], mlp_search.HyperparameterSearch.__init__

    def record_search(search, estimator, dataset, *args):
        searches.append((search, dataset))
        initialize(search, estimator, dataset, *args)

    monkeypatch.setattr(mlp_search.HyperparameterSearch, "__init__", record_search)
    monkeypatch.setattr(mlp_search, "MAX_FOLD_COUNT", 1)
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": (x := rng.uniform(-2, 2, 150)), "y": x**2 + rng.normal(0, 0.1, 150)})
    table.write_csv("t.csv")
    result = json.loads(netlet("tune t.csv --target y --out m --trials 3 --jobs 1 --json").out)

    ((search, search_dataset),) = searches
    best_trial = min(search.study.trials, key=lambda trial: trial.value)
    assert (result["trials"], load("m").estimator.alpha) == (3, best_trial.params["alpha"])
    test_rows = table.filter(~pl.col("x").is_in(search_dataset.frame["x"].implode()))
    rmse = np.sqrt(np.mean((load("m").predict(test_rows) - test_rows["y"].to_numpy()) ** 2))
    assert (result["holdout_scores"]["rows"], result["holdout_scores"]["rmse"]) == (30, pytest.approx(rmse))
    assert result["holdout_scores"]["r2"] > 0.8


def test_tune_stops_at_time_limit(netlet):
    output = netlet("tune p.csv --target species --out m --time-limit 0.3 --jobs 2 --group year")
    assert "--hidden-layer-sizes" in output.out
    assert "grouped by 'year'" in output.out


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself Ctrl-C")
def test_sigint_stops_tuning_and_saves_best_model(netlet, monkeypatch):
    def interrupt_second_trial(
        search, trial, seconds, evaluate_trial=mlp_search.HyperparameterSearch._evaluate_trial
    ):
        if trial.number == 1:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.5)
        return evaluate_trial(search, trial, seconds)

    monkeypatch.setattr(mlp_search.HyperparameterSearch, "_evaluate_trial", interrupt_second_trial)
    original_handler = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)  # restart system calls, as after importing Polars
    try:
        output = netlet("tune p.csv --target species --out m --trials 12 --jobs 1 --json", 130)
    finally:
        signal.signal(signal.SIGINT, original_handler)
    assert json.loads(output.out)["trials"] < 12
    assert load("m").holdout_scores["accuracy"] > 0.8


def test_tune_without_optuna_prints_install_command(netlet, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "pip install" in netlet("tune p.csv --target sex --out m", 2).err


@pytest.mark.parametrize("name", DEMO_NAMES)
def test_demo_reaches_expected_score_and_saves_figure(netlet, name):
    final_score = netlet(f"demo {name}").out.splitlines()[-1].split()[-1]
    if name != "penguins":
        assert float(final_score) < 0.05 if name == "sine" else float(final_score.removesuffix("%")) >= 95
    assert len(Image.open(f"netlet-{name}.png").getcolors(2**20)) > 20
