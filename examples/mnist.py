"""Train Rashid's 784-200-10 network on MNIST, and plot its back query at three stages of training."""

import argparse
from pathlib import Path

import numpy as np

import netlet
from netlet import SGD, Dense, Network

TARGETS = 0.01 + 0.98 * np.eye(10, dtype=np.float32)  # row k is the target vector of the digit k


def load_mnist(data_directory, split):
    """Return the flattened images, scaled to [0.01, 1], and the labels of the "train" or "t10k" split."""
    paths = [Path(data_directory, f"{split}-{name}-ubyte") for name in ("images-idx3", "labels-idx1")]
    images, labels = (netlet.read_idx(path if path.exists() else f"{path}.gz") for path in paths)
    return images.reshape(len(images), -1) * np.float32(0.99 / 255) + 0.01, labels


def train_network(X, y, seed, *, epochs=5, learning_rate=0.1, backprop="split", **fit_options):
    """Return a network trained by online SGD. The defaults are the published hyperparameters."""
    layers = [Dense(units, "sigmoid", bias=False, init="normal") for units in (200, 10)]
    net = Network(layers, input_shape=784, backprop=backprop, random_state=seed)
    return net.fit(
        X, TARGETS[y], optimizer=SGD(learning_rate), batch_size=1, epochs=epochs, shuffle=False, **fit_options
    )


def train_with_backqueries(X, y, seed):
    """Return the trained network, and its back queries by step: 1,000, 10,000 and the last."""
    backqueries = {}

    def record_backquery(net, step):
        if step in (1_000, 10_000):
            backqueries[step] = net.backquery(TARGETS)

    net = train_network(X, y, seed, callback=record_backquery, callback_every=1_000)
    return net, backqueries | {net.steps: net.backquery(TARGETS)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", help="directory with the four MNIST IDX files, plain or gzipped")
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    X, y = load_mnist(options.data_directory, "train")
    X_test, y_test = load_mnist(options.data_directory, "t10k")
    net, backqueries = train_with_backqueries(X[: options.rows], y[: options.rows], options.seed)

    print(f"Accuracy: {np.mean(net.predict(X_test).argmax(axis=1) == y_test):.2%}")
    netlet.plot.images(np.vstack([*backqueries.values()]), columns=10).figure.savefig("back_query.png")
    print(f"Wrote back_query.png, with a row of images for each of the steps {[*backqueries]}")
