"""Train a model of any type from a file, and save it."""

import os
from time import monotonic

from netlet.errors import InputError
from netlet.store.registry import DEFAULT_MODEL_TYPE, MODEL_SPECS, TRAINABLE_MODEL_TYPES, resolve_path
from netlet.utils.option_names import format_option
from netlet.workflows.options import TrainOptions, reject_unsupported_options
from netlet.workflows.output_files import check_model_path, check_report_path
from netlet.workflows.results import ModelTrainer, TrainingResult
from netlet.workflows.training_session import TrainingSession


def train_model(
    data_path: str, model_path: str | None, options: TrainOptions, model_type: str = DEFAULT_MODEL_TYPE
) -> TrainingResult:
    """Train a model on the table or images at `data_path`, and save it unless `model_path` is None.

    After Ctrl-C, the model is returned and saved as far as it was trained.
    """
    if model_type not in MODEL_SPECS or not (trainer_path := MODEL_SPECS[model_type].trainer_path):
        raise InputError(f"model_type must be one of {', '.join(TRAINABLE_MODEL_TYPES)}, got {model_type!r}")
    if model_path is not None:
        check_model_path(model_path, data_path)
    if options.report is not None:
        check_report_path(options.report, data_path, model_path)
    if model_type == DEFAULT_MODEL_TYPE and not options.target and os.path.isdir(data_path):
        raise InputError(
            f"{data_path} is a directory: if it contains images, add {format_option('model', 'conv')}"
        )
    start_time = monotonic()  # the time limit includes importing the model type
    trainer: ModelTrainer = resolve_path(trainer_path)
    reject_unsupported_options(options, trainer.supported_options, f"the model type {model_type}")
    resumable = "resume" in trainer.supported_options
    return trainer.train(model_type, data_path, TrainingSession(model_path, options, resumable, start_time))
