"""Train Rashid's 3-3-3 classifier on three collinear clusters, and plot the misclassified test rows."""

import argparse

import numpy as np

import netlet
from netlet import SGD, Dense, Network


def sample_clusters(rng, row_count, dimension_count=3):
    """Return points and their classes 0, 1 or 2, with coordinates from N(10, 3²), N(20, 3²) or N(30, 3²)."""
    y = rng.integers(3, size=row_count)
    centers = np.float32(10 * (y[:, None] + 1))
    return 3 * rng.standard_normal((row_count, dimension_count), np.float32) + centers, y


def rescale_columns(X, reference):
    """Min-max scale `X`, so that the range of each column of `reference` maps to [0.01, 1]."""
    return (X - reference.min(axis=0)) * (0.99 / np.ptp(reference, axis=0)) + 0.01


def train_network(
    X, y, seed, *, epochs=5, hidden_unit_count=3, learning_rate=0.01, bias=False, backprop="split"
):
    """Return a network trained by online SGD. The defaults are the published hyperparameters."""
    layers = [Dense(units, "sigmoid", bias=bias, init="uniform") for units in (hidden_unit_count, 3)]
    net = Network(layers, input_shape=X.shape[1], backprop=backprop, random_state=seed)
    T = 0.01 + 0.98 * np.eye(3, dtype=np.float32)[y]
    return net.fit(X, T, optimizer=SGD(learning_rate), batch_size=1, epochs=epochs, shuffle=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    rng = np.random.default_rng(options.seed)
    (X_test, y_test), (X, y) = sample_clusters(rng, 300), sample_clusters(rng, options.rows)
    net = train_network(rescale_columns(X, X), y, options.seed)
    # As published, the test set is scaled by its range, not by that of the training set.
    predictions = net.predict(rescale_columns(X_test, X_test)).argmax(axis=1)

    print(net.summary())
    print("Loss by epoch:", np.round(net.history.loss, 4))
    print(f"Accuracy: {np.mean(predictions == y_test):.1%}")
    print(f"Recall of the middle cluster: {np.mean(predictions[y_test == 1] == 1):.1%}")
    netlet.plot.classes_3d(X_test, y_test + 1, predictions + 1).figure.savefig("three_clusters.png")
    print("Wrote three_clusters.png")
