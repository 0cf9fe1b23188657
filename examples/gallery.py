"""Regenerate the figures of docs/guides/plots.md: python examples/gallery.py docs/pictures"""

import io
import sys
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib import pyplot
from matplotlib.axes import Axes
from PIL import Image
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import train_test_split

import netlet
from netlet import SGD, Adam, Dense, Network, plot

NamedPlots = Iterator[tuple[str, Axes]]


def plot_small_models() -> NamedPlots:
    """Yield the plots of small models on synthetic data."""
    rng = np.random.default_rng(0)
    X, y = make_moons(300, noise=0.25, random_state=0)
    net = Network([Dense(8, "tanh"), Dense(2, "softmax")], 2, "cross_entropy", random_state=0)
    net.fit(X[:150], y[:150], optimizer=Adam(0.02), epochs=150, validation=(X[150:], y[150:]), patience=None)
    yield "loss_curve", plot.loss_curve(net)
    yield "decision_regions", plot.decision_regions(net, X, y)

    x = rng.uniform(-3, 3, 200)
    t = np.sin(x) + rng.normal(0, 0.1, 200)
    net = Network([Dense(5, "tanh"), Dense(1, "identity")], 1, random_state=0)
    net.fit(x, t, optimizer=SGD(0.02), batch_size=1, epochs=100)
    yield "curve", plot.curve(net, x, t, truth=np.sin)

    y = rng.integers(1, 4, 300)
    X = rng.normal(10 * y[:, None], 5, (300, 3))
    yield "classes_3d", plot.classes_3d(X, y, netlet.Perceptron(average=True).fit(X - 20, y).predict(X - 20))


def plot_table_models() -> NamedPlots:
    """Yield the plots of models of the Palmer penguins."""
    penguins = netlet.read_table(str(files("netlet") / "data" / "penguins.csv")).drop_nulls()
    train, test = train_test_split(penguins, test_size=0.5, random_state=0)
    regressor = netlet.TabularRegressor(random_state=0).fit(train.drop("body_mass_g"), train["body_mass_g"])
    yield "residuals", plot.residuals(test["body_mass_g"], regressor.predict(test))
    yield "importance", plot.importance(regressor.importance(test, test["body_mass_g"]))
    classifier = netlet.TabularClassifier(random_state=0).fit(train.drop("species"), train["species"])
    yield "partial_dependence", plot.partial_dependence(classifier, test, "bill_length_mm")

    measurements = penguins.select(pl.selectors.ends_with("_mm", "_g"))
    measurements = measurements.select((pl.all() - pl.all().mean()) / pl.all().std())
    mlp = netlet.MLPClassifier((5,), learning_rate_init=0.01, max_iter=500, random_state=0)
    yield "network", plot.network(mlp.fit(measurements, penguins["species"]))


def plot_digit_models() -> NamedPlots:
    """Yield the plots of models of scikit-learn's 8 x 8 digits."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.5, random_state=0)

    def train_classifier(row_count: int, seed: int) -> Network:
        rows = np.random.default_rng(seed).permutation(len(X))[:row_count]
        net = Network([Dense(32, "sigmoid"), Dense(10, "softmax")], 64, "cross_entropy", random_state=seed)
        return net.fit(X[rows], y[rows], optimizer=Adam(0.01), epochs=20_000 // row_count)

    def compute_accuracy(net: Network) -> float:
        return np.mean(net.predict(X_test).argmax(axis=1) == y_test)

    row_counts = [25, 50, 100, 200, 400, 800]
    scores = [[compute_accuracy(train_classifier(count, seed)) for count in row_counts] for seed in range(5)]
    yield "learning_curve", plot.learning_curve(row_counts, scores, name="held-out accuracy")
    probabilities = train_classifier(100, 0).predict(X_test)
    yield "confusion", plot.confusion(y_test, probabilities.argmax(axis=1))
    yield "calibration", plot.calibration(y_test, probabilities)
    yield "images", plot.images(X[:10], labels=y[:10])
    yield "backqueries", plot.backqueries(train_classifier(800, 0))

    rbm = netlet.BernoulliRBM(40, learning_rate=0.05, n_iter=60, random_state=0).fit(X)
    yield "filters", plot.filters(rbm, most=20, columns=10)
    yield "samples", plot.samples(rbm, 20, columns=10)
    autoencoder = netlet.Autoencoder((64, 12), random_state=0).fit(X)
    yield "reconstructions", plot.reconstructions(autoencoder, X_test)
    autoencoder = netlet.Autoencoder((64, 2), random_state=0).fit(X[y < 5])
    yield "code", plot.code(autoencoder, X_test[y_test < 5], y_test[y_test < 5])


def plot_hopfield_recall() -> NamedPlots:
    """Yield the recall of a ring pattern from a probe with a third of its bits flipped."""
    row, column = np.mgrid[-9.5:10, -9.5:10]
    ring = np.abs(np.hypot(row, column) - 7) < 2
    rng = np.random.default_rng(0)
    patterns = np.vstack([ring.ravel(), rng.random((24, 400)) < 0.5])
    probe = patterns[0] ^ (rng.random(400) < 0.33)
    yield "recall", plot.recall(netlet.Hopfield(random_state=0).fit(patterns), probe)


def main(output_directory: Path) -> None:
    """Save each plot as a PNG file, with a reduced palette to keep the repository small."""
    for generate_plots in (plot_small_models, plot_table_models, plot_hopfield_recall, plot_digit_models):
        for name, axes in generate_plots():
            figure, buffer = axes.get_figure(root=True), io.BytesIO()
            figure.savefig(buffer, dpi=min(90, 600 / figure.get_figwidth()))
            pyplot.close(figure)
            image = Image.open(buffer).convert("RGB").quantize(200, Image.Quantize.MAXCOVERAGE)
            image.save(output_directory / f"plot_{name}.png", optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
