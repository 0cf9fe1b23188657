"""Run the scripts in examples/, and the textbook benchmarks that import them, on small data."""

import json
import re
import runpy
import struct
import sys
from pathlib import Path

import naive
import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import load_digits

from benchmarks.__main__ import main as run_benchmark
from benchmarks.textbook import clusters, digits
from benchmarks.textbook.main import EXPERIMENTS
from examples import sine
from netlet import SGD, Dense

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """A function that runs a script in `tmp_path`, and returns the number of each `label: number` line."""

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES_DIRECTORY / name), run_name="__main__")
        return [
            float(number) for number in re.findall(r": ([\d.]+)%?$", capsys.readouterr().out, re.MULTILINE)
        ]

    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield run_script
    pyplot.close("all")


@pytest.fixture
def data_directory(tmp_path):
    """A directory whose `mnist` subdirectory has scikit-learn's digits, upscaled to 28 x 28, as IDX files."""
    dataset = load_digits()
    images = np.pad(np.kron(dataset.images * 15, np.ones((3, 3))), [(0, 0), (2, 2), (2, 2)])
    (tmp_path / "mnist").mkdir()
    for split, rows in {"train": slice(600), "t10k": slice(600, 900)}.items():
        for name, array in {"images-idx3": images[rows], "labels-idx1": dataset.target[rows]}.items():
            header = struct.pack(f">H2B{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (tmp_path / "mnist" / f"{split}-{name}-ubyte").write_bytes(header + array.astype("u1").tobytes())
    return tmp_path


def test_three_clusters_reports_scores_and_writes_plot(run_example):
    accuracy, recall = run_example("three_clusters.py", "--rows", 3000)
    assert recall < 60 < accuracy < 80  # with 3,000 rows, only the outer clusters are learned
    assert Path("three_clusters.png").exists()


def test_mnist_exceeds_80_percent_accuracy_and_writes_plot(run_example, data_directory):
    assert run_example("mnist.py", data_directory / "mnist", "--rows", 500)[0] > 80
    assert Path("back_query.png").exists()


def test_sine_fits_best_with_lbfgs_and_writes_animation(run_example):
    sgd_rmse, lbfgs_rmse = run_example("sine.py", "--rounds", 12)
    assert lbfgs_rmse < 0.01 < sgd_rmse < 0.4
    with Image.open("sine.gif") as gif:
        assert gif.n_frames == 12


def test_xor_requires_a_hidden_layer(run_example):
    and_accuracy, xor_accuracy, network_accuracy, activations_accuracy = run_example("xor.py")
    assert xor_accuracy < and_accuracy == network_accuracy == activations_accuracy == 100


def test_sine_reaches_published_rmse():
    errors = [
        sine.compute_rmse(sine.train_with_sgd(sine.build_network(seed), np.random.default_rng(seed)))
        for seed in range(5)
    ]
    assert np.median(errors) < 0.08


def test_every_textbook_experiment_prints_a_table(data_directory, monkeypatch, capsys):
    rng, layers = np.random.default_rng(0), [Dense(n, "sigmoid", bias=False) for n in (4, 3)]
    X, T = rng.random((9, 3)), rng.random((9, 3))
    initial_weights = [rng.normal(size=shape) for shape in [(3, 4), (4, 3)]]
    final_weights = naive.train(layers, initial_weights, X, T, SGD(0.1), 1, 2, split=True)
    record = {
        "learning_rate": 0.1,
        "epochs": 2,
        "X": X,
        "T": T,
        "start": initial_weights,
        "end": final_weights,
    }
    (data_directory / "split_rule.json").write_text(json.dumps(record, default=np.ndarray.tolist))
    for module, constants in {
        clusters: {"ROWS": [300], "PUBLISHED_ROWS": [300], "UPDATES": [600]},
        digits: {"ROWS": [100], "UPDATES": 200},
    }.items():
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)
    run_benchmark(["textbook", str(data_directory), "--seeds", "1"])
    report = capsys.readouterr().out
    assert report.count("\n## ") == len(EXPERIMENTS)
    assert "nan" not in report
    assert float(re.search(r"split \| (\S+)", report)[1]) < 1e-12
    assert float(re.search(r"TabularClassifier\(\)` \| ([\d.]+)", report)[1]) >= 99.3
