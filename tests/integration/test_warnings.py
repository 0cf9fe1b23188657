"""Every warning is a short `NetletWarning` that is attributed to the caller's line."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import netlet
from netlet import errors

X = np.random.default_rng(0).normal(size=(40, 3))
LABELS = np.arange(40) % 2
LONG_NAMES = pl.DataFrame({"x": X[:, 0]} | {f"{'constant ' * 10}{index}": [1] * 40 for index in range(8)})
CALLS = {
    "convergence": lambda: netlet.MLPClassifier(max_iter=1).fit(X, LABELS),
    "batch size": lambda: netlet.MLPRegressor(batch_size=99).partial_fit(X, X[:, 0]),
    "perceptron": lambda: netlet.Perceptron(max_iter=1).fit(X, LABELS),
    "pipeline": lambda: make_pipeline(netlet.MLPClassifier(max_iter=1)).fit(X, LABELS),
    "cross-validation": lambda: cross_val_score(netlet.MLPClassifier(max_iter=1), X, LABELS, cv=2),
    "input shape": lambda: netlet.Network([netlet.Conv2D(2, 1, "relu"), netlet.Flatten()], (3, 20, 20)),
    "long message": lambda: netlet.TabularClassifier(n_networks=1).fit(LONG_NAMES, LABELS),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_warning_has_netlet_subclass_and_caller_location(call):
    with pytest.warns(netlet.NetletWarning) as caught:
        call()
    for warning in caught:
        assert netlet.NetletWarning in warning.category.__mro__[1:]
        assert (warning.filename, warning.lineno) == (__file__, call.__code__.co_firstlineno)
        assert len(str(warning.message)) < 300


def test_warning_about_many_long_column_names_is_not_truncated():
    identifiers = {f"{'referring_' * 3}{index}_patient_id": np.arange(200) // 4 for index in range(9)}
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(size=200)} | identifiers)
    with pytest.warns(netlet.DataWarning) as caught:
        netlet.TabularClassifier(n_networks=1, random_state=0).fit(frame, np.arange(200) % 2)
    messages = [str(warning.message) for warning in caught]
    assert any("held out together" in message and "use=" in message for message in messages)
    assert not any(message.endswith("...") for message in messages)


def test_only_emit_warning_calls_warnings_warn():
    sources = Path(netlet.__file__).parent.rglob("*.py")
    callers = [str(path) for path in sources if re.search(r"warnings\.warn\b", path.read_text("utf-8"))]
    assert callers == [errors.__file__]
