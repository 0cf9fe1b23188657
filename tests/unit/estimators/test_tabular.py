import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from netlet.errors import InputError
from netlet.estimators.tabular import TabularClassifier, TabularRegressor
from netlet.models.table import TableModel
from netlet.models.table.defaults import DEFAULT_NETWORK_COUNT
from netlet.models.table.ensemble_training import train_ensemble
from netlet.store.registry import load
from netlet.training.trainer import StopReason


def make_table(row_count, seed=0):
    """Return a frame, and a regression target that depends on `size`, `shop` and the weekday."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(1e6, 10, row_count),
            "shop": rng.choice(["north", "south", None], row_count),
            "day": np.datetime64("2020-01-01") + rng.integers(1000, size=row_count),
            "noise": rng.normal(size=row_count),
        }
    )
    y = (frame["size"] - 1e6) / 5 + 2 * (frame["shop"] == "north") + frame["day"].dt.day_of_week / 3
    return frame, (y + rng.normal(0, 0.5, row_count)).rename("sales")


X, Y = make_table(1000)
X_TEST, Y_TEST = make_table(2000, seed=1)


@pytest.fixture(scope="module")
def regressor():
    return TabularRegressor(random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def classifier():
    return TabularClassifier(class_weight={7: 2}, random_state=0).fit(X, np.where(Y > 2, 7, 3))


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:invalid value encountered in cast")
@parametrize_with_checks(
    [TabularClassifier(n_networks=1), TabularRegressor(n_networks=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall into other folds and batches"
    },
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_holdout_score_estimates_test_score(regressor):
    holdout_scores, test_scores = regressor.holdout_scores_, regressor.evaluate(X_TEST, Y_TEST)
    assert test_scores["rmse"] < 0.6
    assert test_scores["rmse"] == pytest.approx(holdout_scores["rmse"], abs=2 * holdout_scores["rmse_margin"])
    assert test_scores["r2"] == pytest.approx(regressor.score(X_TEST, Y_TEST))


def test_prediction_intervals_cover_test_rows(regressor):
    lower, upper = regressor.predict_interval(X_TEST).T
    assert 0.87 < Y_TEST.between(lower, upper).mean() < 0.94


def test_importance_ranks_source_columns(regressor):
    importance = regressor.importance(X_TEST, Y_TEST)
    assert list(importance) == ["size", "shop", "day", "noise"]
    assert abs(importance["noise"]) < 0.03


def test_random_labels_score_at_chance_level():
    rng = np.random.default_rng(0)
    scores = TabularClassifier(random_state=0).fit(X, rng.integers(2, size=len(X))).holdout_scores_
    assert abs(scores["accuracy"] - 0.5) < 1.5 * scores["accuracy_margin"]
    assert scores["log_loss"] > 0.99 * scores["baseline_log_loss"]


def test_groups_prevent_leakage_into_holdout_score():
    rng = np.random.default_rng(0)
    person = np.arange(30).repeat(10)
    frame = pd.DataFrame(rng.normal(rng.normal(size=(30, 30))[person], 0.1)).add_prefix("x")
    y, model = rng.normal(rng.normal(size=30)[person], 0.01), TabularRegressor(random_state=0)
    assert model.fit(frame, y).holdout_scores_["r2"] > 0.8
    by_values = model.fit(frame, y, groups=person).holdout_scores_
    assert by_values["r2"] < 0.3
    assert model.fit(frame.assign(who=person), y, groups="who").holdout_scores_ == by_values
    assert model.predict(frame).shape == (300,)


def test_time_split_reveals_concept_drift():
    is_last_period = X["day"] >= X["day"].quantile(1 - 1 / DEFAULT_NETWORK_COUNT, interpolation="higher")
    model = TabularRegressor(random_state=0).fit(X, Y.where(~is_last_period, -Y), time="day")
    assert model.holdout_scores_["rows"] == pytest.approx(len(X) / DEFAULT_NETWORK_COUNT, abs=5)
    assert model.holdout_scores_["r2"] < 0
    with pytest.raises(InputError, match="missing value in row 1"):
        model.fit(X, Y, time=X["day"].shift())


def test_missing_targets_and_zero_weights_exclude_rows():
    frame, y = X[:200], Y[:200]
    expected = TabularRegressor(random_state=0).fit(frame[50:], y[50:]).predict(X)
    with pytest.warns(UserWarning, match="dropped 50 of 200 rows with a missing target"):
        with_missing_targets = TabularRegressor(random_state=0).fit(frame, y.where(y.index >= 50))
    assert_array_equal(with_missing_targets.predict(X), expected)
    weighted = TabularRegressor(random_state=0).fit(frame, y, sample_weight=y.index >= 50)
    assert weighted.predict(X) == pytest.approx(expected, abs=1e-3)


def test_balanced_class_weight_predicts_rare_class_more_often():
    y = Y + np.random.default_rng(2).normal(0, 3, len(Y)) > 7
    unweighted, balanced = (
        TabularClassifier(class_weight=w, random_state=0).fit(X, y) for w in (None, "balanced")
    )
    assert balanced.predict(X_TEST).mean() > 2 * unweighted.predict(X_TEST).mean()


def test_fit_warns_about_leak_and_identifier():
    frame = X[:100].assign(tax=Y / 5, key=[f"k{i}" for i in range(100)])
    with pytest.warns(UserWarning, match="leak|left out") as caught:
        model = TabularRegressor(n_networks=1).fit(frame, Y[:100])
    assert "possible leak in 'tax':" in str(caught[1].message)
    assert model.left_out_ == {"key": "an identifier"}


def test_singleton_class_is_reported_and_kept():
    with pytest.warns(UserWarning, match="single row.*'yse'"):
        model = TabularClassifier(random_state=0).fit(X[:41], ["yes", "no"] * 20 + ["yse"])
    assert model.predict_proba(X[:2]).shape == (2, 3)


def test_pandas_polars_string_and_array_inputs_give_same_model():
    polars = pl.DataFrame({name: X[name].astype(object).where(X[name].notna(), None).tolist() for name in X})
    first, *others = (
        TabularRegressor(n_networks=1, random_state=0).fit(data, Y).predict(data)
        for data in (X, polars, polars.cast(pl.String), X.to_numpy())
    )
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize("labels", [[False, True], [1.0, 2.0], ["Male", "male"], pd.Categorical([10, 20])])
def test_classes_preserve_label_types(labels):
    y = pd.Series(labels).iloc[(Y[:100] > 2).astype(int)]
    model = TabularClassifier(n_networks=1, random_state=0).fit(X[:100], y)
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, pd.Series(labels).tolist()))
    assert model.score(X[:100], y) > 0.8


def test_evaluate_counts_unseen_class_as_error(classifier):
    y = np.where(Y_TEST > 2, 7, 3)
    assert classifier.evaluate(X_TEST, y)["log_loss"] == pytest.approx(
        log_loss(y, classifier.predict_proba(X_TEST))
    )
    y[:10] = 5
    with pytest.warns(UserWarning, match="classes unseen in training count as errors: 5"):
        scores = classifier.evaluate(X_TEST, y)
    assert scores["accuracy"] == pytest.approx(classifier.score(X_TEST, y))
    assert scores["classes"]["5"] == {"rows": 10, "precision": None, "recall": 0}


def test_concurrent_single_row_predictions_match_batch(classifier):
    rows = X_TEST[:200].astype({"day": object}).to_dict("records")
    with ThreadPoolExecutor(8) as pool:
        probabilities = np.vstack(list(pool.map(classifier.predict_proba, rows)))
    assert probabilities == pytest.approx(classifier.predict_proba(X_TEST[:200]), abs=1e-6)


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_save_and_pickle_preserve_model(name, request, tmp_path):
    model = request.getfixturevalue(name)
    model.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (copy.get_params(), copy.holdout_scores_) == (model.get_params(), model.holdout_scores_)
        assert_array_equal(copy.feature_names_in_, X.columns)
        assert_array_equal(copy.model_.compute_outputs(X_TEST), model.model_.compute_outputs(X_TEST))


def test_from_state_rejects_inconsistent_state(classifier):
    settings, arrays = classifier.get_state()
    with pytest.raises(ValueError, match="trained for classification"):
        TabularRegressor.from_state(settings, arrays)
    settings["encoder"]["columns"][1]["categories"].append("east")
    with pytest.raises(ValueError, match="do not match the encoder's features"):
        TableModel.from_state(settings, arrays)


def test_keyboard_interrupt_keeps_partly_trained_model(monkeypatch):
    def train_then_interrupt(*args, fit=train_ensemble, **kwargs):
        return *fit(*args, **kwargs)[:2], StopReason.INTERRUPTED

    monkeypatch.setattr("netlet.models.table.training.train_ensemble", train_then_interrupt)
    model = TabularRegressor(n_networks=1, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert model.score(X_TEST, Y_TEST) > 0.8


def test_score_ignores_missing_targets(regressor):
    class_names, weights = np.array(["low", "high"], object), np.arange(len(X_TEST)) % 7
    classifier = TabularClassifier(n_networks=1, random_state=0).fit(
        X[:200], class_names[(Y[:200] > 1).astype(int)]
    )
    has_target = np.arange(len(X_TEST)) % 3 > 0
    labels = pd.Series(class_names[(Y_TEST > 1).astype(int)])
    for model, y, metric in (regressor, Y_TEST, r2_score), (classifier, labels, accuracy_score):
        expected = metric(y[has_target], model.predict(X_TEST[has_target]), sample_weight=weights[has_target])
        assert model.score(X_TEST, y.where(has_target), weights) == pytest.approx(expected)
        with pytest.raises(InputError, match="every target value is missing"):
            model.score(X_TEST[~has_target], y.where(has_target)[~has_target])
