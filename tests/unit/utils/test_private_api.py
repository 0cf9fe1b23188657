"""Each private name of a dependency behaves as netlet needs, and no other module imports one."""

import ast
from pathlib import Path

import numpy as np
import pytest

import netlet
from netlet.utils import private_api


def test_line_search_satisfies_strong_wolfe_conditions():
    search = private_api.DCSRCH(lambda t: (t - 3) ** 2, lambda t: 2 * (t - 3), 1e-3, 0.1, 0.1, 0.0, 1e10)
    step, loss, *_ = search(1.0, 9.0, -6.0, maxiter=20)
    assert abs(2 * (step - 3)) <= 0.1 * 6
    assert loss == (step - 3) ** 2


def test_check_sample_weight_broadcasts_and_validates():
    X = np.zeros((3, 2))
    assert private_api.check_sample_weight(2, X, dtype=float).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="Negative"):
        private_api.check_sample_weight([1, -1, 1], X, ensure_non_negative=True)


def test_source_imports_no_private_name_of_scipy_or_sklearn():
    imported = []
    for path in Path(netlet.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported += [prefix + alias.name for alias in node.names]
    assert "sklearn.base.BaseEstimator" in imported
    assert [name for name in imported if name.startswith(("scipy", "sklearn")) and "._" in name] == []
