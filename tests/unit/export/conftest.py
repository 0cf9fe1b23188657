import onnx
import pytest

import netlet


@pytest.fixture
def export_session(tmp_path, onnxruntime):
    """A function that exports a model, validates the file, and returns an ONNX Runtime session for it."""

    def create_session(model):
        netlet.export_onnx(model, path := tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    return create_session
