"""Write the missing model file fixtures (specimens), with their inputs and outputs. None is overwritten.

A specimen is named after its kind in `FILE_KINDS`, with a suffix after a dot for a variant. A kind with no
entry in `FIT_FUNCTIONS` is fitted to binary rows, with default parameters except for `SMALL_MODEL`.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np

import netlet
from netlet.data.encoding.target import Target
from netlet.data.frame_conversion import as_frame
from netlet.data.reading import TableLocale
from netlet.estimators.encoded import EncodedModel
from netlet.estimators.encoded_training import EncodedFit, encode_unlabeled_rows
from netlet.store.container import FORMAT_VERSION
from netlet.store.registry import FILE_KINDS, resolve_model_class

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / f"format-{FORMAT_VERSION}"
METHODS = (
    *("predict", "predict_proba", "predict_interval", "decision_function"),
    *("transform", "reconstruct", "recall", "energy", "free_energy", "score_samples"),
)
SHORT_TRAINING = {"max_iter": 3, "n_iter": 3, "epochs": 3}
SMALL_MODEL = {
    "hidden_layer_sizes": (5, 3),
    "n_components": 5,
    "n_hidden": 2,
    "n_networks": 1,
    "random_state": 0,
}

_rng = np.random.default_rng(0)
ROW_COUNT = 24
FEATURES = _rng.normal(size=(ROW_COUNT, 3)).round(2)
UNSCALED_FEATURES = FEATURES * [60, 1, 1] + [1.8e9, 0, 0]
BINARY_FEATURES = _rng.integers(2, size=(ROW_COUNT, 7))
CLASS_INDICES = FEATURES[:, 0].argsort().argsort() % 3
LABELS = np.array(["a", "b", "é"])[CLASS_INDICES]
IMAGES = _rng.integers(9, size=(ROW_COUNT, 6, 6, 1))
TABLE = {
    "number": [None, *UNSCALED_FEATURES[1:, 0].tolist()],
    "text": [None, *LABELS[1:].tolist()],
    "boolean": (BINARY_FEATURES[:, 0] > 0).tolist(),
    "date": [f"{1990 + k}-{k % 12 + 1:02}-{k + 1:02}" for k in range(ROW_COUNT)],
    "constant": [1] * ROW_COUNT,
}
FORMATTED_TABLE = {
    "mass": [f"{50 + value:.2f} kg" for value in FEATURES[:, 0]],
    "fraction": [f"{10 + 30 * index}%" for index in CLASS_INDICES],
    "time": [f"2024-03-{k + 1:02} {k:02}:30:00+05:30" for k in range(ROW_COUNT)],
    "rare": [f"item {chr(97 + k)}" for k in range(ROW_COUNT)],
}
TARGETS = (FEATURES[:, 0] + CLASS_INDICES + BINARY_FEATURES[:, 0] + np.arange(ROW_COUNT) / 8).round(
    2
)  # each column matters


def _select_supported(parameters, estimator):
    return {name: value for name, value in parameters.items() if name in estimator.get_params()}


def _fit_estimator(kind, X, y, **settings):
    estimator = resolve_model_class(kind)()
    return (
        estimator.set_params(**_select_supported(SMALL_MODEL | SHORT_TRAINING, estimator) | settings).fit(
            X, y
        ),
        X,
        y,
    )


def _fit_network(X, optimizer, *layers):
    net = netlet.Network([*layers, netlet.Dense(3, "softmax")], X.shape[1:], "cross_entropy", random_state=0)
    return (
        net.fit(X, CLASS_INDICES, optimizer=optimizer, epochs=3, validation=(X, CLASS_INDICES)),
        X,
        CLASS_INDICES,
    )


def _unwrap_model(estimator, X, y):
    return estimator.model_, X, y


def _fit_encoded_model(kind):
    frame = as_frame(TABLE)
    features, X = encode_unlabeled_rows(frame.with_columns(frame["date"].str.to_date()), (), TableLocale())
    estimator = _fit_estimator("mlp-classifier", X, CLASS_INDICES, activation="tanh", learning_rate_init=0.1)[
        0
    ]
    target = Target("word", "text", tuple(np.unique(LABELS).tolist()))
    return (
        EncodedModel.from_fit(
            EncodedFit(features, estimator, target, np.bincount(CLASS_INDICES) / ROW_COUNT)
        ),
        TABLE,
        LABELS,
    )


FIT_FUNCTIONS = {
    "encoded": _fit_encoded_model,
    "network": lambda kind: _fit_network(
        FEATURES,
        netlet.Adam(0.1),
        netlet.Dense(19, "silu", bias=False),
        netlet.BatchNorm("tanh"),
        netlet.Dropout(0.1),
    ),
    "network.images": lambda kind: _fit_network(
        IMAGES,
        netlet.SGD(0.01, momentum=0.9),
        netlet.Conv2D(3, 3, "relu", padding="same"),
        netlet.MaxPool2D(2),
        netlet.BatchNorm(),
        netlet.AvgPool2D(2),
        netlet.Flatten(),
    ),
    "perceptron": lambda kind: _fit_estimator(kind, FEATURES, LABELS, average=True, class_weight={"a": 2}),
    "mlp-classifier": lambda kind: _fit_estimator(
        kind, UNSCALED_FEATURES, LABELS, batch_norm=True, early_stopping=True
    ),
    "mlp-regressor": lambda kind: _fit_estimator(
        kind,
        UNSCALED_FEATURES,
        UNSCALED_FEATURES[:, :2] / 1e6,
        activation="tanh",
        batch_size=8,
        random_state=np.random.RandomState(0),
    ),
    "autoencoder.tied": lambda kind: _fit_estimator(
        kind, UNSCALED_FEATURES, CLASS_INDICES, tied_weights=True, noise=0.2, sparsity=0.2
    ),
    "table": lambda kind: _unwrap_model(*_fit_estimator("tabular-regressor", TABLE, TARGETS, n_networks=2)),
    "tabular-regressor.formats": lambda kind: _fit_estimator(
        kind, FORMATTED_TABLE, TARGETS, n_networks=2, use=("rare",)
    ),
    "tabular-classifier": lambda kind: _fit_estimator(
        kind, TABLE, np.where(np.median(TARGETS) < TARGETS, "high", "low")
    ),
    "tabular-regressor": lambda kind: _fit_estimator(kind, TABLE, 1e6 - TARGETS, n_networks=2),
    "conv": lambda kind: _unwrap_model(*_fit_estimator("conv-classifier", IMAGES, CLASS_INDICES, filters=2)),
    "conv-classifier": lambda kind: _fit_estimator(kind, IMAGES, LABELS, filters=2),
}
NAMES = sorted({*FILE_KINDS, *(name for name in FIT_FUNCTIONS if name.partition(".")[0] in FILE_KINDS)})


def list_specimens(directory=FIXTURE_DIRECTORY):
    return sorted(path.stem for path in directory.glob("*.netlet"))


def read_specimen(name, directory=FIXTURE_DIRECTORY):
    """Return the file's path, its training inputs and targets, and the recorded outputs of each method."""
    record = json.loads((directory / f"{name}.json").read_text("utf-8"))
    X = record["X"] if isinstance(record["X"], dict) else np.array(record["X"], float)
    return directory / f"{name}.netlet", X, np.array(record["y"]), record["answers"]


def resume_training(model, X, y):
    """Train briefly with each method that resumes from a saved state, and return the model."""
    if isinstance(model, netlet.Network):
        for optimizer in netlet.Adam(), netlet.SGD(0.01):
            model.fit(X, y, optimizer=optimizer, epochs=1)
    elif hasattr(model, "get_params"):
        if "warm_start" in model.get_params():
            model.set_params(warm_start=True, **_select_supported(SHORT_TRAINING, model)).fit(X, y)
        if hasattr(model, "resume"):
            model.set_params(max_iter=5).resume(X)
        if hasattr(model, "partial_fit"):
            model.set_params(**_select_supported({"early_stopping": False}, model)).partial_fit(X, y)
    return model


def write_specimen(name, directory):
    """Fit the specimen `name`, and write its model file and its JSON record."""
    fit = FIT_FUNCTIONS.get(name, lambda kind: _fit_estimator(kind, BINARY_FEATURES, CLASS_INDICES))
    model, X, y = fit(name.partition(".")[0])
    X, outputs = X if isinstance(X, dict) else X.astype(float), {}
    for method in METHODS:
        if hasattr(model, method) and (name, method) != ("table", "predict_proba"):
            outputs[method] = getattr(model, method)(X).tolist()
    record = {"X": X if isinstance(X, dict) else X.tolist(), "y": y.tolist(), "answers": outputs}
    (directory / f"{name}.json").write_text(json.dumps(record) + "\n", "utf-8")
    model.save(directory / f"{name}.netlet")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python tests/support/specimens.py", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="by default, every specimen")
    parser.add_argument("--directory", type=Path, default=FIXTURE_DIRECTORY)
    options = parser.parse_args()
    options.directory.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", UserWarning)  # these short fits do not converge
    for name in sorted(set(options.names) - set(list_specimens(options.directory))):
        write_specimen(name, options.directory)
        print(f"wrote {name}")
