"""Convert a model file to ONNX."""

from netlet.export import export_onnx
from netlet.store.registry import load
from netlet.workflows.output_files import check_output_path


def export_model(model_path: str, onnx_path: str) -> None:
    check_output_path(onnx_path, model_path)
    export_onnx(load(model_path), onnx_path)
