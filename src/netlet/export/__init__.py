"""Export models as ONNX files, which predict without netlet (docs/guides/deployment.md)."""

from pathlib import Path
from typing import Any

from netlet.errors import InputError
from netlet.export.graph import Graph
from netlet.store.registry import FILE_KINDS, find_file_kind, resolve_path
from netlet.utils.atomic_write import StrPath, write_atomically


def export_onnx(model: Any, path: StrPath) -> None:
    """Write a fitted model to `path` as one ONNX file that includes its encoding, scaling and labels."""
    if (suffix := Path(path).suffix.lower()) not in ("", ".onnx"):
        raise InputError(f"cannot write {path}: a model is exported as .onnx, not as {suffix}")
    exporters = {name: kind.exporter_path for name, kind in FILE_KINDS.items() if kind.exporter_path}
    class_names = {name: FILE_KINDS[name].class_path.partition(":")[2] for name in exporters}
    kind = find_file_kind(model)
    if kind is None or kind not in exporters:
        subject = f"{type(model).__module__.partition('.')[0]}'s {type(model).__name__}"
        raise InputError(f"{subject} has no ONNX form; netlet exports {', '.join(class_names.values())}")
    graph = Graph(class_names[kind])
    resolve_path(exporters[kind])(graph, model)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(graph.serialize())
