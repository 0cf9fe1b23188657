import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import netlet
from benchmarks.textbook.short_runs import make_separable_data
from netlet import DivergenceError, InputError, ModelFileError, Perceptron, store
from netlet.models import perceptron

XOR_INPUTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
FIXED_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}


def make_noisy_data(class_count=3, feature_count=11, row_count=200):
    rng = np.random.default_rng(class_count)
    X = rng.normal(size=(row_count, feature_count))
    y = (
        X @ rng.normal(size=(feature_count, class_count)) + 3 * rng.normal(size=(row_count, class_count))
    ).argmax(axis=1)
    return X * (rng.random(X.shape) < 0.6), y


def fit_reference(X, y, weights, model):
    """Return the weights and the error count, applying the penalty and the average densely after each row."""
    output_count, learning_rate = (1 if y.max() == 1 else y.max() + 1), model.eta0
    l1_fraction = {"l1": 1, "elasticnet": model.l1_ratio}.get(model.penalty, 0)
    alpha = model.alpha if model.penalty else 0
    W, b, applied_penalty, history, error_count = (
        np.zeros((output_count, X.shape[1])),
        np.zeros(output_count),
        0,
        [],
        0,
    )
    for t, (x, label, weight) in enumerate([*zip(X, y, weights, strict=True)] * model.max_iter, 1):
        prediction = int((W @ x + b)[0] >= 0) if output_count == 1 else (W @ x + b).argmax()
        error = (
            np.array([label - prediction])
            if output_count == 1
            else np.eye(output_count)[label] - np.eye(output_count)[prediction]
        )
        W = W * max(1 - learning_rate * alpha * (1 - l1_fraction), 0) + learning_rate * weight * np.outer(
            error, x
        )
        b = b + learning_rate * weight * error * model.fit_intercept
        if l1_fraction:
            pending_penalty = t * learning_rate * alpha * l1_fraction + np.sign(W) * applied_penalty
            shrinkage = np.sign(W) * np.minimum(pending_penalty, abs(W)) * (x != 0)
            W, applied_penalty = W - shrinkage, applied_penalty - shrinkage
        history.append(np.c_[W, b])
        error_count += prediction != label
    return np.mean(history[model.average - 1 :], axis=0) if model.average else history[-1], error_count


def get_expected_failures(model):
    layouts, reason = ("dense", "sparse"), "one update of twice the size differs from two updates"
    failures = {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in layouts}
    if model.average:
        failures["check_class_weight_classifiers"] = (
            "the average includes weights that neglect the heavy class"
        )
    return failures


@parametrize_with_checks(
    [Perceptron(), Perceptron(average=True)], expected_failed_checks=get_expected_failures
)
def test_perceptron_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_parameters_and_defaults_match_sklearn():
    assert Perceptron().get_params() == linear_model.Perceptron().get_params() | {"average": False}


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float32, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(("classes", "columns"), [(2, 3), (3, 16), (11, 37)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False, "eta0": 0.3},
        {"average": True},
        {"average": 250},
        {"penalty": "l2", "alpha": 0.05, "average": True},
        {"penalty": "l2", "alpha": 2},
        {"penalty": "l1", "alpha": 0.01},
        {"penalty": "elasticnet", "alpha": 0.05, "average": 7},
    ],
    ids=str,
)
def test_fit_matches_reference_implementation(settings, classes, columns, convert, monkeypatch):
    monkeypatch.setattr(perceptron, "_FLOPS_PER_CALL", 20_000)
    (X, y), weights = make_noisy_data(classes, columns), np.random.default_rng(0).uniform(0.5, 2, 200)
    X = X.astype(np.float32).astype(float)
    model = Perceptron(**FIXED_ORDER, **settings).fit(convert(X), y, sample_weight=weights)
    expected, error_count = fit_reference(X, y, weights, model)
    assert_allclose(np.c_[model.coef_, model.intercept_], expected, atol=1e-9)
    assert (model.n_mistakes_, model.n_iter_, model.t_) == (error_count, 3, 601)
    assert_allclose(
        model.decision_function(convert(X)), (X @ expected[:, :-1].T + expected[:, -1]).squeeze(), atol=1e-8
    )


@pytest.mark.parametrize("settings", [{}, {"penalty": "elasticnet", "alpha": 0.01}])
def test_binary_fit_matches_sklearn_where_no_score_is_zero(settings):
    X, y = np.random.default_rng(0).normal(size=(200, 5)), make_noisy_data(2)[1]
    netlet_model, sklearn_model = (
        estimator_class(**FIXED_ORDER, **settings, class_weight={0: 2}).fit(X, y, np.ones(5), np.ones(1))
        for estimator_class in (Perceptron, linear_model.Perceptron)
    )
    assert_allclose(
        np.c_[netlet_model.coef_, netlet_model.intercept_],
        np.c_[sklearn_model.coef_, sklearn_model.intercept_],
        atol=1e-9,
    )


def test_zero_score_predicts_positive_class():
    model = Perceptron().partial_fit([[1.0], [2.0]], ["yes", "yes"], classes=["no", "yes"])
    assert (model.n_mistakes_, model.decision_function([[5]]), model.predict([[5]])) == (0, 0, "yes")


@pytest.mark.parametrize("tol", [1e-3, None])
@pytest.mark.parametrize("margin", [0.3, 0.05])
@pytest.mark.parametrize("classes", [2, 4])
def test_separable_data_converges_within_novikoff_bound(classes, margin, tol):
    for seed in range(20):
        X, y, bound = make_separable_data(seed, classes, margin)
        model = Perceptron(tol=tol, random_state=seed).fit(X, y)
        assert model.score(X, y) == 1
        assert model.n_iter_ - 1 <= model.n_mistakes_ <= bound
        assert model.n_iter_ < model.max_iter


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("eta0", [0.1, 0.3, 0.7, 1])
def test_boundary_rows_are_classified_as_in_training(eta0, convert):
    X = np.indices([4] * 3).reshape(3, -1).T * 0.1
    for seed in range(10):
        y = X @ np.random.default_rng(seed).integers(1, 4, 3) > 0.75
        assert Perceptron(eta0=eta0, tol=None, random_state=seed).fit(convert(X), y).score(convert(X), y) == 1


def test_averaged_perceptron_trains_until_average_separates():
    extra_epoch_counts = []
    for seed in range(5):
        X, y, _ = make_separable_data(seed, 2, 0.01)
        plain, averaged = (Perceptron(average=a, tol=None).fit(X, y) for a in (False, True))
        assert averaged.score(X, y) == 1
        extra_epoch_counts.append(averaged.n_iter_ - plain.n_iter_)
    assert 0 < max(extra_epoch_counts) < 900


@pytest.mark.filterwarnings("error")
def test_xor_requires_feature_map():
    model, y = Perceptron(), [0, 1, 1, 0]
    assert model.fit(XOR_INPUTS, y).score(XOR_INPUTS, y) < 1
    assert model.n_iter_ < 100
    assert make_pipeline(PolynomialFeatures(2), model).fit(XOR_INPUTS, y).score(XOR_INPUTS, y) == 1


def test_reaching_max_iter_warns(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        Perceptron(max_iter=2, verbose=1).fit(*make_noisy_data())
    assert capsys.readouterr().out.count("errors") == 2


def test_early_stopping_holds_out_validation_rows():
    model = Perceptron(early_stopping=True, validation_fraction=0.25, tol=1, n_iter_no_change=3).fit(
        *make_noisy_data()
    )
    assert (model.n_iter_, model.t_) == (4, 4 * 150 + 1)


def test_averaging_improves_accuracy_on_noisy_data():
    X, y = make_noisy_data(row_count=6000)
    plain, averaged = (Perceptron(average=a).fit(X[:3000], y[:3000]) for a in (False, True))
    assert averaged.score(X[3000:], y[3000:]) > plain.score(X[3000:], y[3000:]) + 0.03


@pytest.mark.parametrize("average", [False, True, 120])
def test_partial_fit_resumes_after_save_and_load(average, tmp_path):
    (X, y), model = make_noisy_data(), Perceptron(shuffle=False, average=average)
    y = np.array(["a", "b", "c"])[y]
    for rows in np.split(np.arange(200), 4) * 3:
        model.partial_fit(X[rows], y[rows], classes=["c", "a", "b"]).sparsify().save(tmp_path / "model")
        assert_array_equal(netlet.load(tmp_path / "model").predict(X), model.predict(X))
        model = pickle.loads(pickle.dumps(netlet.load(tmp_path / "model")))
    uninterrupted = Perceptron(**FIXED_ORDER, average=average).fit(X, y)
    assert_allclose(model.coef_, uninterrupted.coef_, atol=1e-12)
    assert (model.t_, model.n_mistakes_) == (uninterrupted.t_, uninterrupted.n_mistakes_)


def test_fit_resumes_only_with_warm_start():
    X, y = make_noisy_data()
    warm, cold = (Perceptron(**FIXED_ORDER, warm_start=w).fit(X, y).fit(X, y) for w in (True, False))
    assert_array_equal(warm.coef_, Perceptron(**FIXED_ORDER | {"max_iter": 6}).fit(X, y).coef_)
    assert_array_equal(cold.coef_, Perceptron(**FIXED_ORDER).fit(X, y).coef_)


def test_class_and_sample_weights_multiply_and_zero_excludes_row():
    X, y = make_noisy_data()
    is_included = np.arange(200) % 3 > 0
    model = Perceptron(class_weight="balanced").fit(X, y, sample_weight=is_included)
    class_weights = is_included.sum() / 3 / np.bincount(y[is_included])
    assert_allclose(
        model.coef_,
        Perceptron().fit(X[is_included], y[is_included], sample_weight=class_weights[y[is_included]]).coef_,
    )


def test_scores_do_not_depend_on_thread_count_or_batch(monkeypatch):
    monkeypatch.setattr(perceptron, "_MIN_FLOPS_PER_THREAD", 1)
    X, y = make_noisy_data(7)
    model = Perceptron(n_jobs=3).fit(X, y)
    assert_array_equal(model.decision_function(X), [model.decision_function(x[None])[0] for x in X])


def make_malformed_matrix():
    X = sparse.csr_array(make_noisy_data()[0])
    X.indices[5] = 11
    return X


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, X, y: m.fit(X[:, :2], y * 0), InputError, "at least 2 classes"),
        (lambda m, X, y: m.fit(X * np.nan, y), ValueError, "NaN"),
        (lambda m, X, y: m.fit(X, y, np.zeros((3, 10))), InputError, r"\(3, 11\)"),
        (lambda m, X, y: m.fit(X, y, sample_weight=y - 1), ValueError, "Negative"),
        (lambda m, X, y: m.fit(X * 1e200, y), DivergenceError, "scale the data"),
        (lambda m, X, y: m.fit(make_malformed_matrix(), y), InputError, "malformed"),
        (lambda m, X, y: m.predict(make_malformed_matrix()), InputError, "malformed"),
        (lambda m, X, y: m.partial_fit(X, y + 1), InputError, "label 3"),
    ],
)
def test_invalid_input_reports_cause_and_keeps_previous_model(call, error, message):
    X, y = make_noisy_data()
    model = Perceptron(average=True).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(error, match=message):
        call(model, X, y)
    assert pickle.dumps(model) == before


def test_keyboard_interrupt_keeps_partly_trained_model(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(perceptron.PerceptronStoppingRule, "should_stop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        (model := Perceptron()).fit(*make_noisy_data())
    assert_array_equal(model.coef_, Perceptron(max_iter=1, tol=None).fit(*make_noisy_data()).coef_)


@pytest.mark.parametrize("name", ["coef_", "intercept_", "last_coef_", "classes_"])
def test_load_rejects_inconsistent_array_shapes(tmp_path, name):
    settings, arrays = Perceptron(average=True).fit(*make_noisy_data()).get_state()
    store.write(tmp_path / "model", "perceptron", settings, arrays | {name: arrays[name][:2]})
    with pytest.raises(ModelFileError, match="shapes"):
        netlet.load(tmp_path / "model")


def test_coef_init_may_be_sparse_and_must_be_finite():
    X, y = [[0, 1], [1, 0]], [0, 1]
    assert Perceptron().fit(X, y, coef_init=sparse.csr_array([[1.0, -1.0]])).n_mistakes_ == 0
    with pytest.raises(InputError, match="finite"):
        Perceptron().fit(X, y, coef_init=[[np.nan, 0]])


@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_predict_rejects_non_finite_value_with_zero_coefficient(convert, value):
    model = Perceptron().fit([[1, 0], [-1, 0]], [0, 1])
    for _ in range(2):
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            model.predict(convert([[1, 0], [1, value]]))
        model.sparsify()
