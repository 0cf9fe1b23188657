import numpy as np
import pytest

from netlet.models.mlp.independence_test import find_informative_columns


@pytest.mark.parametrize("row_count", [5, 40, 300, 10_000])
@pytest.mark.parametrize("class_count", [0, 2, 30])
def test_find_informative_columns_rejects_independent_columns(row_count, class_count):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(row_count, 50)), rng.poisson(0.3, (row_count, 50))])
    T = rng.zipf(1.5, (row_count, 1)) % class_count if class_count else rng.normal(size=(row_count, 2))
    assert not find_informative_columns(X, T, np.arange(row_count), bool(class_count), np.arange(100)).any()


@pytest.mark.parametrize("relation", [np.positive, np.abs, np.sign])
@pytest.mark.parametrize("is_binary", [False, True])
def test_find_informative_columns_detects_linear_and_nonlinear_dependence(relation, is_binary):
    X = np.random.default_rng(0).normal(size=(300, 3))
    X[:, 0] = 2 * (X[:, 0] > 1) if is_binary else X[:, 0]
    T = relation(X[:, :1]) + 0.3 * X[:, 2:]
    assert find_informative_columns(X, T, np.arange(300), False, np.arange(2)).tolist() == [True, False]
