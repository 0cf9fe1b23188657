"""Small experiments: the original R program's weights, sine regression, and Novikoff's bound."""

import json
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import markdown
from examples import sine
from netlet import SGD, Dense, Network, Perceptron


def compare_with_r_program(directory: Path, _: int) -> None:
    """Repeat the R program's training run, and print the difference from its final weights."""
    recording = json.loads((directory / "split_rule.json").read_text())
    layers = [Dense(len(W[0]), "sigmoid", bias=False) for W in recording["start"]]
    markdown.print_header("Max difference from the R program's weights", "Rule", "Difference")
    for rule in ("split", "exact"):
        net = Network(layers, len(recording["X"][0]), backprop=rule, dtype="float64")
        net.set_weights(recording["start"])
        optimizer = SGD(recording["learning_rate"])
        net.fit(
            recording["X"],
            recording["T"],
            optimizer=optimizer,
            batch_size=1,
            epochs=recording["epochs"],
            shuffle=False,
        )
        max_difference = max(
            abs(W - final_weights).max()
            for W, final_weights in zip(net.get_weights(), recording["end"], strict=True)
        )
        markdown.print_row(rule, f"{max_difference:.1e}")


def evaluate_sine(_: Path, seed_count: int) -> None:
    """Print the RMSE of the sine network, trained as published and with L-BFGS."""
    markdown.print_header(
        f"Sine regression, {seed_count} seeds: RMSE from sin(x)", "Training", "Min", "Median", "Max"
    )
    for name, train in {
        "As published": sine.train_with_sgd,
        "`LBFGS` on 5,000 points": sine.train_with_lbfgs,
    }.items():
        errors = [
            sine.compute_rmse(train(sine.build_network(seed), np.random.default_rng(seed)))
            for seed in range(seed_count)
        ]
        markdown.print_row(name, *(f"{error:.4f}" for error in np.quantile(errors, [0, 0.5, 1])))


def make_separable_data(
    seed: int, class_count: int, min_margin: float, row_count: int = 400
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return separable rows of five columns, their labels, and Novikoff's bound on the perceptron's errors.

    Only rows whose top class score exceeds the next by more than `min_margin` are kept. The weights have unit
    norm. For two classes, the margin is √2 times the distance from the hyperplane.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 6))
    W = rng.normal(size=(class_count, 6))
    X[:, -1], W[:, -1] = 1, W[:, -1] / 4  # the intercept's input; a large intercept would empty a class
    W -= W.mean(axis=0)
    scores = X @ W.T / np.linalg.norm(W)
    margins = np.diff(np.sort(scores))[:, -1]
    X, scores, margins = (array[margins > min_margin] for array in (X, scores, margins))
    return X[:, :-1], scores.argmax(axis=1), 2 * (X**2).sum(axis=1).max() / margins.min() ** 2


def check_novikoff_bound(_: Path, seed_count: int) -> None:
    """Print the perceptron's error count on separable data, relative to Novikoff's bound."""
    markdown.print_header(
        f"`Perceptron()` on {seed_count} separable sets",
        *[
            "Classes",
            "Margin",
            "Sets separated",
            "Max epochs",
            "Max errors",
            "Max fraction of the bound",
        ],
    )
    for class_count, min_margin in product((2, 4), (0.3, 0.05)):
        runs = []
        for seed in range(seed_count):
            X, y, bound = make_separable_data(seed, class_count, min_margin)
            model = Perceptron().fit(X, y)
            runs.append([model.score(X, y) == 1, model.n_iter_, model.n_mistakes_, model.n_mistakes_ / bound])
        separated, epochs, error_counts, bound_fractions = zip(*runs, strict=True)
        counts = class_count, min_margin, sum(separated), max(epochs), max(error_counts)
        markdown.print_row(*map(str, counts), f"{max(bound_fractions):.1%}")
