import threading

import pytest

from netlet.utils import parallel
from netlet.utils.log import forward_messages, log_message

TIMEOUT_SECONDS = 30


def test_parallel_map_keeps_item_order_of_messages_and_errors_when_a_later_item_finishes_first():
    second_item_failed, messages = threading.Event(), []

    def fail(index):
        if index == 0:
            assert second_item_failed.wait(TIMEOUT_SECONDS)
        log_message(f"message {index}")
        raise ValueError(f"error {index}")

    with forward_messages(messages.append), pytest.raises(ValueError, match="error 0"):
        parallel.parallel_map(fail, range(2), 2, on_error=second_item_failed.set)
    assert messages == ["message 0"]


def test_map_columns_respects_polars_max_threads(monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")
    monkeypatch.setattr(parallel, "_get_pool", pytest.fail)
    assert parallel.map_columns(abs, [-1, -2], parallel.MIN_PARALLEL_ROW_COUNT) == [1, 2]


def test_start_task_runs_on_another_thread_and_forwards_exceptions():
    assert parallel.start_task(threading.get_ident)() != threading.get_ident()
    get_result = parallel.start_task(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        get_result()
