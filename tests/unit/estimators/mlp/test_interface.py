import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from netlet import DivergenceError, InputError, MLPClassifier, MLPRegressor, ModelFileError, load, store
from netlet.network import executor
from netlet.network.network_program import NetworkProgram

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))
TARGET = X @ [1, -1, 0.5, 0, 0]
LABELS = np.array(["low", "middle", "high"])[np.digitize(TARGET, [-1, 0.3])]
FAST_PARAMETERS = {"hidden_layer_sizes": (20, 9), "max_iter": 5, "batch_size": 64, "random_state": 0}


@parametrize_with_checks(
    [
        MLPClassifier(random_state=0),
        MLPRegressor(random_state=0),
        MLPClassifier(20, solver="lbfgs", max_iter=30, random_state=0),
        MLPRegressor("poisson", 20, solver="sgd", learning_rate_init=0.01, dropout=0.05, random_state=0),
    ],
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{layout}_data": "dropout samples a mask for each row"
        for layout in ("dense", "sparse")
        if model.dropout
    },
)
def test_estimator_passes_sklearn_checks(estimator, check):
    with warnings.catch_warnings(action="default"):
        check(estimator)


@pytest.mark.parametrize("estimator_class", [MLPClassifier, MLPRegressor])
def test_feature_names_are_checked(estimator_class):
    with warnings.catch_warnings(action="default"):
        check_dataframe_column_names_consistency(estimator_class.__name__, estimator_class(max_iter=2))


@pytest.mark.parametrize("library", [pd, pl])
def test_early_stopping_accepts_frames_and_string_labels(library):
    frame, y = library.DataFrame(dict(zip("abcde", X.T, strict=True))), library.Series(LABELS.tolist())
    model = MLPClassifier(early_stopping=True, **FAST_PARAMETERS).fit(frame, y)
    assert model.feature_names_in_.tolist() == list("abcde")
    array_model = MLPClassifier(early_stopping=True, **FAST_PARAMETERS).fit(X, LABELS)
    assert_array_equal(model.predict_proba(frame), array_model.predict_proba(X))
    assert_array_equal(model.predict(frame), array_model.predict(X), strict=True)
    assert len(model.fit(frame, y, X_val=frame, y_val=y).validation_scores_) == 5


@pytest.mark.parametrize("classes", [2, 3])
def test_early_stopping_keeps_singleton_class_in_training_set(classes):
    rows, y = X[:20].copy(), np.arange(20) % (classes - 1)
    rows[0], y[0] = 3, classes - 1
    for seed in range(8):
        parameters = {"early_stopping": True, "validation_fraction": 0.5, "random_state": seed, "max_iter": 1}
        assert 0 in MLPClassifier(**parameters).fit(rows, y)._model.sampler.train_rows


def test_early_stopping_rejects_too_small_validation_set():
    with pytest.raises(ValueError, match="validation set is too small"):
        MLPRegressor(early_stopping=True).fit(X[:10], TARGET[:10])


@pytest.mark.parametrize(
    ("model", "y", "loss"),
    [
        (MLPClassifier(), LABELS, lambda m, X, y, **w: log_loss(y, m.predict_proba(X), **w)),
        (
            MLPRegressor(),
            X[:, :2] * [1e5, 1],
            lambda m, X, y, **w: mean_squared_error(y, m.predict(X), **w) / 2,
        ),
        (
            MLPRegressor("poisson"),
            np.exp(TARGET / 2 + 6),
            lambda m, X, y, **w: mean_poisson_deviance(y, m.predict(X), **w) / 2,
        ),
    ],
)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_explicit_validation_set_gives_scores_and_losses(model, y, loss, early_stopping):
    weights = {"sample_weight": np.arange(50.0)}
    model.set_params(
        **FAST_PARAMETERS, early_stopping=early_stopping, learning_rate_init=0.1, n_iter_no_change=2
    )
    model.set_params(max_iter=60).fit(
        X[50:], y[50:], X_val=X[:50], y_val=y[:50], sample_weight_val=weights["sample_weight"]
    )
    final_epoch = np.argmax(model.validation_scores_) if early_stopping else -1
    assert model.t_ == 250 * model.n_iter_ < 250 * 60
    assert model.validation_scores_[final_epoch] == pytest.approx(
        model.score(X[:50], y[:50], **weights), 1e-4
    )
    assert model.validation_loss_curve_[final_epoch] == pytest.approx(
        loss(model, X[:50], y[:50], **weights), 1e-4
    )


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 5, "high": 0.5}])
def test_class_weight_equals_sample_weight(class_weight):
    weighted = MLPClassifier(class_weight=class_weight, **FAST_PARAMETERS).fit(X, LABELS)
    weights = compute_sample_weight(class_weight, LABELS)
    assert_allclose(
        weighted.predict_proba(X), MLPClassifier(**FAST_PARAMETERS).fit(X, LABELS, weights).predict_proba(X)
    )


def test_class_weight_applies_with_batch_size_one():
    y = RNG.integers(2, size=300)
    model = MLPClassifier(class_weight={0: 1, 1: 9}, batch_size=1, max_iter=3, random_state=0).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.9, abs=0.05)


def test_zero_weight_batches_are_skipped():
    weights = np.arange(300) >= 128
    parameters = FAST_PARAMETERS | {"shuffle": False, "solver": "sgd", "momentum": 0}
    weighted, truncated = (
        MLPRegressor(**parameters).fit(X, TARGET, weights),
        MLPRegressor(**parameters).fit(X[128:], TARGET[128:]),
    )
    assert_allclose(weighted.predict(X), truncated.predict(X))


def compute_forward_pass(model, rows):
    layers = [rows]
    for W, b in zip(model.coefs_, model.intercepts_, strict=True):
        layers.append(np.maximum(z := layers[-1] @ W + b, 0))
    return layers[1:-1], z


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "parameters", [{}, {"batch_norm": True, "dropout": 0.2}, {"batch_norm": True, "solver": "lbfgs"}]
)
def test_edited_coefs_and_intercepts_determine_predictions(convert, parameters):
    rows = X * [1, 1000, 1, 50, 1] + [0, 0, 1e4, 0, 0]
    model = MLPClassifier(**FAST_PARAMETERS, **parameters).fit(convert(rows), LABELS)

    def assert_matches_numpy():
        hidden, z = compute_forward_pass(model, rows)
        for X_input in rows, sparse.csr_array(rows):
            assert_allclose(model.predict_proba(X_input), softmax(z, axis=1), atol=1e-9)
            assert_allclose(model.hidden_features(X_input, 0), hidden[0], atol=1e-9)
            assert_allclose(model.hidden_features(X_input), hidden[1], atol=1e-9)

    assert_matches_numpy()
    first_matrix = model.coefs_[0]
    first_matrix[1] *= -2
    assert_matches_numpy()
    first_matrix[0] = 0.5
    assert_matches_numpy()
    model.intercepts_[1] = np.ones(9)
    model = pickle.loads(pickle.dumps(model))
    assert_matches_numpy()
    (first, second, last), biases = model.coefs_, model.intercepts_  # prune some units
    model.coefs_, model.intercepts_ = [first[:, :7], second[:7], last], [biases[0][:7], *biases[1:]]
    assert_matches_numpy()
    model.coefs_ = model.coefs_[1:]
    with pytest.raises(InputError, match="must have compatible shapes"):
        model.predict(rows)


def test_unfitted_estimator_uses_assigned_weights():
    model = MLPRegressor(hidden_layer_sizes=(), learning_rate_init=1e-12)
    assert not hasattr(model, "coefs_")
    with pytest.raises(NotFittedError):
        model.hidden_features(X)
    model.coefs_, model.intercepts_ = [np.array([[1, -1, 0.5, 0, 0]]).T], [np.zeros(1)]
    assert_allclose(model.predict(X), TARGET)
    assert_allclose(model.partial_fit(X * 1000, TARGET * 1000).predict(X), TARGET, atol=1e-6)


def test_dropout_and_batch_norm_change_loss_and_still_learn():
    parameters = {"random_state": 0, "learning_rate_init": 0.01, "max_iter": 30}
    models = [
        MLPRegressor(**parameters, **extra).fit(X, TARGET)
        for extra in ({}, {"dropout": 0.5}, {"batch_norm": True})
    ]
    assert len({model.loss_ for model in models}) == 3
    assert min(model.score(X, TARGET) for model in models) > 0.9


@pytest.mark.parametrize(
    "parameters", [{"solver": "sgd", "learning_rate_init": 1e3}, {"learning_rate_init": 1e200}]
)
@pytest.mark.parametrize("warm_start", [False, True])
def test_divergence_raises_and_keeps_previous_model(parameters, warm_start):
    model = MLPRegressor(warm_start=warm_start, **FAST_PARAMETERS).fit(X, TARGET)
    before = pickle.dumps(model._model), list(model.loss_curve_)
    with pytest.raises(DivergenceError, match="Lower the learning rate"):
        model.set_params(**parameters).fit(X * 100, TARGET * 100)
    assert (pickle.dumps(model._model), model.loss_curve_) == before


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", ["auto", False])
def test_nan_input_error_gives_row_and_column(convert, standardize):
    X_invalid = X.copy()
    X_invalid[250, 3] = np.nan
    model = MLPRegressor(standardize=standardize, **FAST_PARAMETERS).fit(X, TARGET)
    before = model.predict(X)
    for call in model.fit, model.partial_fit, model.score:
        with pytest.raises(InputError, match="NaN in row 250, column 3"):
            call(convert(X_invalid), TARGET)
    assert_array_equal(model.predict(X), before)


def test_malformed_sparse_matrix_is_rejected():
    model, X_invalid = MLPRegressor(**FAST_PARAMETERS).fit(X, TARGET), sparse.csr_array(X)
    X_invalid.indices[7] = 5
    for call in model.fit, model.score:
        with pytest.raises(InputError, match="malformed"):
            call(X_invalid, TARGET)


@pytest.mark.parametrize("warm_start", [False, True])
def test_partial_fit_accepts_class_subset_and_rejects_new_class(warm_start):
    model = MLPClassifier(warm_start=warm_start)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, LABELS)
    model.partial_fit(X[:1], ["low"], classes=["middle", "low", "high"]).partial_fit(X[:2], ["high"] * 2)
    assert model.predict_proba(X).shape == (300, 3)
    for y in ["low", "lowest"], [1, 2]:
        with pytest.raises(InputError, match=r"not in classes_, such as ('lowest'|1)"):
            model.partial_fit(X[:2], y)
    assert model.t_ == 3


def test_warm_start_rejects_changed_classes_and_layer_sizes():
    model = MLPClassifier(warm_start=True, **FAST_PARAMETERS).fit(X, LABELS)
    with pytest.raises(InputError, match="lacks"):
        model.fit(X[LABELS != "low"], LABELS[LABELS != "low"])
    with pytest.raises(InputError, match="layer sizes"):
        model.set_params(hidden_layer_sizes=3).fit(X, LABELS)


@pytest.mark.parametrize("max_value", [1, 200])
def test_predictions_do_not_depend_on_input_dtype_or_layout(tmp_path, max_value):
    rows = RNG.integers(max_value + 1, size=X.shape).astype(float)
    np.save(tmp_path / "rows", rows)
    packed = np.zeros(300, [("flag", "u1"), ("x", "f8", 5)])
    packed["x"] = rows
    variants = [
        rows.astype(t) for t in (int, np.uint8, np.float16, ">f8", object, *[bool] * (max_value == 1))
    ]
    variants += np.asfortranarray(rows), np.repeat(rows, 2, axis=1)[:, ::2], packed["x"], rows.tolist()
    variants.append(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    expected = MLPRegressor(**FAST_PARAMETERS).fit(rows, TARGET).predict(rows)
    for variant in variants:
        assert_array_equal(MLPRegressor(**FAST_PARAMETERS).fit(variant, TARGET).predict(variant), expected)


@pytest.mark.parametrize("state", [lambda: 7, lambda: np.random.RandomState(7), lambda: None])
def test_seed_is_reproducible_and_global_generator_is_untouched(state):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    parameters = FAST_PARAMETERS | {"early_stopping": True, "dropout": 0.1}
    first, second = (MLPClassifier(**parameters | {"random_state": state()}).fit(X, LABELS) for _ in range(2))
    assert (first.loss_curve_ == second.loss_curve_) == (state() is not None)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("y", [TARGET, X[:, :2] * [1, 1000]])
def test_results_are_identical_for_any_thread_count(convert, y, monkeypatch):
    monkeypatch.setattr(executor, "resolve_thread_count", lambda n_jobs, useful: n_jobs)
    parameters = FAST_PARAMETERS | {
        "hidden_layer_sizes": (150, 70),
        "alpha": 1,
        "max_iter": 2,
        "dropout": 0.1,
    }
    rows = convert(np.tile(X, 19) * 100)
    one, three = (MLPRegressor(**parameters, n_jobs=n).fit(rows, y, np.abs(TARGET)) for n in (1, 3))
    assert one.loss_curve_ == three.loss_curve_
    assert_array_equal(one.predict(rows), three.predict(rows))


@pytest.mark.parametrize("rows", [X, X * 1000])
def test_keyboard_interrupt_keeps_partly_trained_model(monkeypatch, rows):
    expected, advance = (
        MLPRegressor(**FAST_PARAMETERS | {"max_iter": 2}).fit(rows, TARGET).predict(X),
        NetworkProgram.run_slice,
    )

    def interrupt_after_step_10(program, target_step, *rates):
        if target_step > 10:
            raise KeyboardInterrupt
        return advance(program, target_step, *rates)

    monkeypatch.setattr(NetworkProgram, "run_slice", interrupt_after_step_10)
    with pytest.warns(UserWarning, match="interrupted"):
        model = MLPRegressor(**FAST_PARAMETERS).fit(rows, TARGET)
    assert_array_equal(model.predict(X), expected)
    assert model.n_iter_ == 2


def test_grid_search_routes_sample_weight_through_pipeline():
    weights = np.abs(TARGET)
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            MLPRegressor(**FAST_PARAMETERS)
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=True)
        )
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        search = GridSearchCV(pipeline, {"mlpregressor__alpha": [0, 100]}, cv=2, n_jobs=2)
        search.fit(X, TARGET, sample_weight=weights)
    scaled = StandardScaler().fit_transform(X)
    assert_allclose(
        search.predict(X),
        MLPRegressor(alpha=0, **FAST_PARAMETERS).fit(scaled, TARGET, weights).predict(scaled),
    )


def test_verbose_prints_each_epoch(capsys):
    model = MLPClassifier(verbose=True, early_stopping=True, **FAST_PARAMETERS).fit(X, LABELS)
    assert capsys.readouterr().out.splitlines()[-2:] == [
        f"Iteration 5, loss = {model.loss_:.8f}",
        f"Validation score: {model.validation_scores_[-1]:f}",
    ]


@pytest.mark.parametrize("name", ["classes_", "inputs/table", "weights/2", "targets/sums"])
def test_load_rejects_inconsistent_array_shapes(tmp_path, name):
    parameters, arrays = MLPClassifier(**FAST_PARAMETERS).fit(X, np.arange(300) % 3).get_state()
    store.write(tmp_path / "model", "mlp-classifier", parameters, arrays | {name: arrays[name][..., :-1]})
    with pytest.raises(ModelFileError):
        load(tmp_path / "model")
