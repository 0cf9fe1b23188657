"""Table models in a child process that is forked after Polars has started its threads."""

import multiprocessing
import os
import subprocess
import sys
import warnings
from importlib.resources import files

import numpy as np
import polars as pl
import pytest

from netlet import InputError, NetletError, TabularClassifier, read_table
from netlet.data import fork_proxy

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]
PENGUINS_PATH = str(files("netlet") / "data" / "penguins.csv")
TIMEOUT_SECONDS = 120
FORKSERVER_SCRIPT = """
import logging.handlers, multiprocessing, sys
from netlet import read_table
from netlet.data import fork_proxy

read_table(sys.argv[1], notify=len)  # the fork server imports this module, and so starts Polars' threads

def collect_messages():
    messages, handler = [], logging.handlers.BufferingHandler(10)
    logging.getLogger("netlet").addHandler(handler)
    read_table(sys.argv[1], notify=lambda message: messages.append(message))
    read_table(sys.argv[1])
    assert fork_proxy._proxy.is_polars_blocked
    return messages + [record.getMessage() for record in handler.buffer]

if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(*pool.apply(collect_messages), sep="\\n")
"""


def run_in_forked_child(function):
    context = multiprocessing.get_context("fork")
    parent_connection, child_connection = context.Pipe()
    # A daemon, like the workers of a pool.
    child = context.Process(target=lambda: child_connection.send(function()), daemon=True)
    with parent_connection, child_connection:
        child.start()
        child_connection.close()
        try:
            assert parent_connection.poll(TIMEOUT_SECONDS), "the child timed out"
            return parent_connection.recv()
        finally:
            child.kill()
            child.join()


def test_forked_child_reads_trains_and_predicts_like_its_parent():
    table = read_table(PENGUINS_PATH)
    X, y = table.drop("species"), table["species"]
    long_table = pl.concat([X.with_columns(pl.col("island").cast(pl.Categorical))] * 200)
    fitted = TabularClassifier(random_state=0, n_jobs=2).fit(X, y)

    y_with_null = y.clone().scatter(0, None)

    def compute_results():
        messages = []
        fitted.model_.notify = lambda message: messages.append(message)  # not picklable
        fitted.evaluate(X, y_with_null)
        fitted.model_.notify = None
        assert len(messages) == 1
        model = TabularClassifier(random_state=0, n_jobs=2)
        assert model.fit(X, y) is model
        return [
            model.predict_proba(X),
            fitted.predict(long_table),
            fitted.score(X, y),
            fitted.evaluate(X, y)["log_loss"],
            fitted.importance(X, y, repeats=1),
            read_table(PENGUINS_PATH).shape,
        ]

    np.testing.assert_equal(run_in_forked_child(compute_results), compute_results())


def test_proxy_forwards_errors_and_warnings_and_restarts_a_dead_helper():
    expected_shape = read_table(PENGUINS_PATH).shape

    def read_after_failures():
        with pytest.raises(InputError, match="cannot read"):
            read_table("no such file.csv")
        with pytest.warns(UserWarning, match="example"):
            fork_proxy._proxy.call(warnings.warn, ("example",), {})
        with pytest.raises(NetletError, match="has died"):
            fork_proxy._proxy.call(os._exit, (1,), {})
        return read_table(PENGUINS_PATH).shape

    assert run_in_forked_child(read_after_failures) == expected_shape


def test_messages_reach_the_callback_and_the_logger_under_forkserver(tmp_path):
    script, table_path = tmp_path / "script.py", tmp_path / "no_header.csv"
    script.write_text(FORKSERVER_SCRIPT)
    table_path.write_text("1,2.5\n3,4.5\n5,6.5\n")
    expected = []
    read_table(table_path, notify=expected.append)
    output = subprocess.check_output([sys.executable, script, table_path], text=True, timeout=TIMEOUT_SECONDS)
    assert len(expected) == 1
    assert output.splitlines() == 2 * expected
