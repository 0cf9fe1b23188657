"""The named demos. Each prints its measurements, and draws on the given figure."""

import numpy as np
from click import echo
from matplotlib.figure import Figure

import netlet
from netlet import plot
from netlet.cli.demo_data import PENGUINS_PATH
from netlet.utils.log import log_message

# Five letters side by side, each of 10 by 10 pixels.
_LETTERS = """
    ##......## ########## ########## ##........ ..######..
    ###.....## ########## ########## ##........ .########.
    ####....## ##........ ....##.... ##........ ###....###
    #####...## ##........ ....##.... ##........ ##......##
    ##.###..## ########.. ....##.... ##........ ##......##
    ##..###.## ########.. ....##.... ##........ ##......##
    ##...##### ##........ ....##.... ##........ ##......##
    ##....#### ##........ ....##.... ##........ ###....###
    ##.....### ########## ....##.... ########## .########.
    ##......## ########## ....##.... ########## ..######..
"""


def run_penguins_demo(figure: Figure) -> None:
    table = netlet.read_table(PENGUINS_PATH)["bill_length_mm", "flipper_length_mm", "species"].drop_nulls()
    X, y = table.drop("species"), table["species"]
    model = netlet.TabularClassifier(random_state=0).fit(X, y)
    plot.decision_regions(model, X, y, ax=figure.add_subplot()).set_title("A model of two features")


def run_clusters_demo(figure: Figure) -> None:
    rng, test_count = np.random.default_rng(0), 300
    y = rng.integers(1, 4, 3000 + test_count)
    X = rng.normal(10 * y[:, None], 3, (len(y), 3))
    X_test, y_test = X[:test_count], y[:test_count]
    model = netlet.MLPClassifier((3,), "tanh", learning_rate_init=0.02, random_state=0)
    predictions = model.fit(X[test_count:], y[test_count:]).predict(X_test)
    echo(f"A 3-3-3 network was trained on {len(y) - test_count:,} rows from three collinear clusters.")
    echo(f"Accuracy on {test_count} test rows: {np.mean(predictions == y_test):.1%}")
    plot.classes_3d(X_test, y_test, predictions, ax=figure.add_subplot(projection="3d"))


def run_sine_demo(figure: Figure) -> None:
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (500, 1))
    y = np.sin(X) + rng.normal(0, 0.1, X.shape)
    network = netlet.Network([netlet.Dense(5, "sigmoid"), netlet.Dense(1, "identity")], 1, random_state=0)
    network.fit(X, y, optimizer=netlet.LBFGS())
    echo(f"A 1-5-1 network was trained on {len(X)} points of a sine, with noise of standard deviation 0.1.")
    echo(f"RMSE from the true sine: {np.sqrt(np.mean((network.predict(X) - np.sin(X)) ** 2)):.3f}")
    plot.curve(network, X, y, truth=np.sin, ax=figure.add_subplot())


def run_xor_demo(figure: Figure) -> None:
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    y = X[:, 0] ^ X[:, 1]
    models = {
        "Perceptron": netlet.Perceptron(),
        "One hidden layer": netlet.MLPClassifier((4,), "tanh", solver="lbfgs", alpha=0.01, random_state=0),
    }
    echo("XOR is not linearly separable, so a perceptron cannot learn it.")
    figure.set_size_inches(9, 4)
    for index, (name, model) in enumerate(models.items(), 1):
        echo(f"{name}: {model.fit(X, y).score(X, y):.0%}")
        plot.decision_regions(model, X, y, ax=figure.add_subplot(1, 2, index)).set_title(name)


def run_hopfield_demo(figure: Figure) -> None:
    pixels = np.array([[list(row) for row in line.split()] for line in _LETTERS.strip().splitlines()])
    letters = (pixels == "#").swapaxes(0, 1).reshape(pixels.shape[1], -1).astype(int)
    model = netlet.Hopfield("projection", random_state=0).fit(letters)
    expected = np.tile(letters, (20, 1))
    probes = expected ^ (np.random.default_rng(0).random(expected.shape) < 0.2)
    echo(f"A Hopfield network stored {len(letters)} letters. Each of {len(probes)} probes has 20% noise.")
    echo(f"Recalled exactly: {(model.recall(probes) == expected).all(axis=1).mean():.0%}")
    plot.recall(model, probes[0], ax=figure.add_subplot())


def run_digits_demo(figure: Figure) -> None:
    from sklearn.datasets import load_digits

    log_message("The 8 by 8 handwritten digits of Alpaydin and Kaynak, which scikit-learn includes.")
    X, y = load_digits(return_X_y=True)
    test_rows, train_rows = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 4])
    model = netlet.MLPClassifier(learning_rate_init=0.01, random_state=0).fit(
        X[train_rows] / 16, y[train_rows]
    )
    X, y, predictions = X[test_rows], y[test_rows], model.predict(X[test_rows] / 16)
    echo(f"An MLP was trained on {len(train_rows):,} images.")
    echo(f"Accuracy on {len(test_rows)} test images: {np.mean(predictions == y):.1%}")
    plotted_rows = np.argsort(predictions == y, kind="stable")[:32]
    labels = [
        str(predicted) if predicted == actual else f"{predicted}, not {actual}"
        for predicted, actual in zip(predictions[plotted_rows], y[plotted_rows], strict=True)
    ]
    axes = plot.images(X[plotted_rows], columns=8, labels=labels, ax=figure.add_subplot())
    axes.set_title("Predictions for test images, misclassified ones first")
