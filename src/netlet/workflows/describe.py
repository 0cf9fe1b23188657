"""Collect the metadata of a model, with the keys of `netlet info --json`."""

import os
from typing import Any

from netlet.store.registry import MODEL_SPECS, ModelFile
from netlet.training.trainer import StopReason
from netlet.workflows.output_files import INTERRUPTED_KEY
from netlet.workflows.predictor import Predictor, create_predictor, load_predictor
from netlet.workflows.results import TrainingResult


def describe_model_file(model_path: str) -> dict[str, Any]:
    """Return the metadata of a saved model."""
    return _collect_metadata(load_predictor(model_path, "info"), model_path)


def describe_training_result(result: TrainingResult) -> dict[str, Any]:
    """Return the metadata that `describe_model_file` gives for the model of `result`."""
    settings = {INTERRUPTED_KEY: result.stop_reason is StopReason.INTERRUPTED}
    predictor = create_predictor(ModelFile(result.model, MODEL_SPECS[result.model_type], settings))
    return _collect_metadata(predictor, result.model_path)


def _collect_metadata(predictor: Predictor, model_path: str | None) -> dict[str, Any]:
    model_file = predictor.model_file
    metadata = {
        "kind": model_file.spec.name,
        **predictor.describe(),
        INTERRUPTED_KEY: True if model_file.settings.get(INTERRUPTED_KEY) else None,
        "bytes": model_path and os.path.getsize(model_path),
    }
    return {name: value for name, value in metadata.items() if value is not None}
