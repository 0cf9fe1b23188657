"""Training that is split, pickled or saved must give the same result as an uninterrupted run."""

import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from netlet import InputError, MLPClassifier, MLPRegressor, load

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
TARGET = X[:, 0] - X[:, 1]
DATASETS = {
    "ordinary": (X, TARGET),
    "badly scaled": (X * [1e-4, 1e3, 1] + [0, 0, 1e9], TARGET * 1e5),
    "single precision": (X.astype(np.float32) * 50, TARGET),
    "sparse": (sparse.csr_array(X * (X > 0.5) * 1e3), TARGET),
    "no entries": (sparse.csr_array(X.shape), TARGET),
    "constant": (np.full(X.shape, 1e6), np.full(60, 5e4)),
    "one row": (X[:1], TARGET[:1]),
}
PARAMETER_CHANGES = [
    {"solver": "sgd", "learning_rate": "invscaling"},
    {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 1},
    {"solver": "adam"},
    {"solver": "lbfgs", "dropout": 0},
    {"dropout": 0.2},
    {"activation": "tanh"},
    {"batch_norm": True},
    {"early_stopping": True},
    {"early_stopping": False},
    {"standardize": False},
    {"shuffle": False},
    {"warm_start": False},
]
INITIAL_PARAMETERS = {
    "hidden_layer_sizes": 6,
    "batch_size": "auto",
    "max_iter": 3,
    "warm_start": True,
    "random_state": 1,
}
hypothesis_settings = settings(max_examples=60, deadline=None, derandomize=True, database=None)
estimator_classes, pauses = (
    st.sampled_from([MLPClassifier, MLPRegressor]),
    st.sampled_from(["pickle", "save", "read", "fail"]),
)


def make_dataset(estimator_class, name, repeats=5):
    rows, y = DATASETS[name]
    order = np.tile(np.arange(len(y)), repeats if len(y) > 1 else 1)  # more than one batch
    return rows[order], y[order] if estimator_class is MLPRegressor else np.array(list("abc"))[order % 3]


def apply_pause(model, pause_type, directory):
    """Return `model` after pickling it, saving it, reading its weights, or a failed fit."""
    if pause_type == "pickle" or not hasattr(model, "coefs_"):
        return pickle.loads(pickle.dumps(model))
    if pause_type == "save":
        model.save(directory / "model")
        return load(directory / "model")
    if pause_type == "fail":
        with pytest.raises(InputError):
            model.fit(
                np.tile([[1e3], [np.nan]], (30, 3)),
                getattr(model, "classes_", TARGET).take(range(60), mode="wrap"),
            )
    return model


def get_fitted_state(model):
    if not hasattr(model, "coefs_"):
        return None
    fitted_attributes = {name: value for name, value in vars(model).items() if name.endswith("_")}
    return fitted_attributes, model.get_params(), model.coefs_, model.intercepts_, model.predict(X)


@hypothesis_settings
@given(
    estimator_classes,
    st.lists(
        st.tuples(
            st.just({}) | st.sampled_from(PARAMETER_CHANGES),
            st.sampled_from(["fit", "partial_fit"]),
            st.just("badly scaled") | st.sampled_from(list(DATASETS)),
            pauses,
        ),
        min_size=2,
        max_size=6,
    ),
)
def test_pickling_saving_and_failed_fits_do_not_change_training(tmp_path_factory, estimator_class, steps):
    directory, reference, paused_model = (
        tmp_path_factory.getbasetemp(),
        estimator_class(**INITIAL_PARAMETERS),
        estimator_class(**INITIAL_PARAMETERS),
    )
    for change, method, name, pause in steps:
        fit_options = (
            {"classes": list("abc")} if (estimator_class, method) == (MLPClassifier, "partial_fit") else {}
        )
        for model in reference, paused_model:
            if hasattr(model.set_params(**change), method):
                with suppress(InputError, FloatingPointError):  # such as early stopping on one row
                    getattr(model, method)(*make_dataset(estimator_class, name), **fit_options)
        paused_model = apply_pause(paused_model, pause, directory)
    np.testing.assert_equal(get_fitted_state(paused_model), get_fitted_state(reference))
    assert get_fitted_state(paused_model) is None or np.isfinite(paused_model.loss_)


@hypothesis_settings
@given(
    estimator_classes,
    st.sampled_from([name for name in DATASETS if name != "one row"]),
    st.lists(st.sampled_from([PARAMETER_CHANGES[i] for i in (0, 4, 6, 7, 10)]), max_size=3),
    st.lists(st.tuples(st.integers(1, 3), pauses), min_size=2, max_size=3),
)
def test_warm_starts_equal_one_uninterrupted_fit(tmp_path_factory, estimator_class, name, changes, stages):
    parameters = INITIAL_PARAMETERS | {key: value for change in changes for key, value in change.items()}
    model, data = estimator_class(**parameters), make_dataset(estimator_class, name)
    for epochs, pause in stages:
        model = apply_pause(
            model.set_params(max_iter=epochs).fit(*data), pause, tmp_path_factory.getbasetemp()
        )
    uninterrupted = estimator_class(**parameters | {"max_iter": sum(epochs for epochs, _ in stages)}).fit(
        *data
    )
    assert (model.loss_curve_, model.validation_scores_) == (
        uninterrupted.loss_curve_,
        uninterrupted.validation_scores_,
    )
    assert_array_equal(model.predict(data[0]), uninterrupted.predict(data[0]))


@pytest.mark.parametrize("name", ["ordinary", "badly scaled", "sparse"])
def test_partial_fit_on_all_rows_equals_one_fit(name):
    model, data = MLPRegressor(**INITIAL_PARAMETERS), make_dataset(MLPRegressor, name)
    for _ in range(3):
        model.partial_fit(*data)
    assert_allclose(model.loss_curve_, MLPRegressor(**INITIAL_PARAMETERS).fit(*data).loss_curve_, rtol=1e-5)
