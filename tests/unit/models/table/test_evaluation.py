import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from netlet.data.encoding.target import Target
from netlet.inspection.permutation_importance import find_influential_columns
from netlet.metrics import scores
from netlet.model_selection.dataset import TabularDataset
from netlet.models.table.config import TableConfig
from netlet.models.table.training import train_table_model


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 24)) * 10 + 100
    y = 0.3 * X[:, 7] - 0.2 * X[:, 21] + 0.1 * X[:, 2] + rng.normal(0, 0.5, 400)
    y[3] = np.nan
    return pl.DataFrame(X, [f"c{j}" for j in range(24)]).with_columns(y=pl.Series(y, nan_to_null=True))


@pytest.fixture(scope="module")
def evaluation(frame):
    dataset = TabularDataset(frame.drop("y"), Target.for_regression(frame["y"]), frame["y"])
    return train_table_model(dataset, TableConfig(n_networks=2, n_jobs=1)).holdout_evaluation


def test_holdout_evaluation_reproduces_holdout_score(evaluation, frame):
    assert_array_equal(frame["y"].to_numpy()[evaluation.row_indices], evaluation.y)
    assert scores.compute_loss("regression", evaluation.y, evaluation.outputs) == pytest.approx(
        evaluation.model.holdout_scores["rmse"]
    )


def test_each_row_is_predicted_by_ensemble_of_its_fold(evaluation):
    fold_outputs = np.array(
        [ensemble.predict(evaluation.X[evaluation.encoded_indices]) for ensemble in evaluation.fold_ensembles]
    )
    for fold in range(2):
        differences = np.abs(fold_outputs - evaluation.outputs)[:, evaluation.row_folds == fold].mean(
            axis=(1, 2)
        )
        assert differences.argmin() == fold


def test_importance_and_dependence_recover_linear_effects(evaluation, frame):
    importances, _ = evaluation.compute_importances()
    assert (len(importances), list(importances)[:3]) == (20, ["c7", "c21", "c2"])
    effects = [
        *evaluation.compute_dependences(importances)[:2],
        evaluation.model.compute_partial_dependence(frame, 2),
    ]
    slopes = [np.polyfit(effect.values, effect.means[:, 0], 1)[0] for effect in effects]
    assert_allclose(slopes, [0.3, -0.2, 0.1], atol=0.05)


def test_find_influential_columns_searches_5000_columns_in_under_500_passes():
    X, calls = np.random.default_rng(0).normal(size=(32, 5000)).astype(np.float32), []

    def predict(X):
        calls.append(None)
        return X[:, 17] * X[:, 4321] + 0.01 * X[:, 999]

    assert find_influential_columns(predict, X, list(map(str, range(5000))), 20) >= {"17", "4321", "999"}
    assert len(calls) < 500


def test_html_repr_shows_holdout_score(evaluation):
    assert (
        f"<td>R2</td><td>{evaluation.model.holdout_scores['r2']:.3f}</td>" in evaluation.model._repr_html_()
    )
