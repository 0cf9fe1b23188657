import signal

import pytest

# A shell ignores SIGINT in background jobs, so tests that send SIGINT would hang without this handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def eager_replicas(monkeypatch):
    """Lower the size thresholds so that small tables are also trained with replica averaging."""
    monkeypatch.setattr("netlet.distributed.context.MIN_REPLICA_ROW_COUNT", 2000)
    monkeypatch.setattr("netlet.models.table.member_trainer.MIN_LOCAL_STEP_COUNT", 400)


@pytest.fixture
def onnxruntime():
    """Return the `onnxruntime` module, or skip the test if it is not installed."""
    return pytest.importorskip("onnxruntime", reason="ONNX Runtime has no build for this Python version")
