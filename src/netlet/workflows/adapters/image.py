"""Train the convolutional model on images, and adapt it as a `Predictor`."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from netlet.data.encoding.target import report_unseen_classes
from netlet.data.images import read_images
from netlet.data.images.arrays import get_labels_path
from netlet.errors import InputError
from netlet.estimators.loaded_image import LoadedImageModel
from netlet.metrics.scores import Scores, build_prediction_columns, compute_all_scores
from netlet.models.conv import training
from netlet.models.conv.config import HOLDOUT_FRACTION, ConvConfig
from netlet.models.conv.model import UNIT_SCALE, ImageModel
from netlet.store.registry import ModelFile
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option
from netlet.utils.typing import Array
from netlet.workflows.chunked_input import Batch, BatchSource, Columns
from netlet.workflows.options import PredictOptions
from netlet.workflows.output_files import check_output_path
from netlet.workflows.predictor import InputPurpose, Predictor
from netlet.workflows.progress import track_stage
from netlet.workflows.results import ModelTrainer, TrainingResult
from netlet.workflows.training_session import TrainingSession


def train_on_images(model_type: str, data_path: str, session: TrainingSession) -> TrainingResult:
    options = session.options
    if options.task == "regression":
        raise InputError("the model type conv supports only classification, but the task is regression")
    config = ConvConfig(
        **options.settings,
        class_weight=options.class_weight,
        time_limit=options.time_limit,
        n_jobs=options.jobs,
    )
    pixels, labels, files = read_images(
        data_path, target=options.target, longest_side=options.image_size, n_jobs=options.jobs
    )
    if session.model_path:
        input_paths = [Path(data_path, f) for f in files or ()] or [
            get_labels_path(Path(data_path), options.target)
        ]
        check_output_path(session.model_path, *map(str, input_paths))
    if options.image_size and not files:
        raise InputError(
            f"{format_option('image_size')} applies to a directory of image files; arrays are not resized"
        )
    classes, y = np.unique(np.asarray(labels), return_inverse=True)
    with track_stage("training"):
        image_model, stop_reason = training.train_image_model(
            pixels,
            y,
            classes.tolist(),
            config,
            options.seed,
            holdout=HOLDOUT_FRACTION,
            start_time=session.start_time,
        )
    parameters = {name: getattr(config, name, None) for name in LoadedImageModel.saved_defaults}
    model = LoadedImageModel.from_model(image_model, **parameters | {"random_state": options.seed})
    model_path = session.save_model(model, stop_reason)
    if not model.holdout_scores:
        log_message("no class has enough images for a held-out score")
    return TrainingResult(model_type, model, model_path, stop_reason, data_shape=pixels.shape)


TRAINER = ModelTrainer(train_on_images, {"target", "task", "class_weight", "image_size"})


class ImagePredictor(Predictor):
    """All images are read at once, so a pass over the input has one batch."""

    supported_options: Collection[str] = frozenset({"threshold", "target"})

    def __init__(self, model_file: ModelFile, options: PredictOptions) -> None:
        self.model_file, self.options = model_file, options
        model = model_file.model
        self.model: ImageModel = model if isinstance(model, ImageModel) else model.model_

    def open_input(self, data_path: str, purpose: InputPurpose) -> BatchSource:
        pixels, labels, files = read_images(
            data_path,
            split="test",
            shape=self.model.network.input_shape,
            n_jobs=self.options.jobs,
            target=self.options.target,
            labelled=purpose == "evaluate",
        )
        if files and self.model.scale == UNIT_SCALE:
            pixels = pixels / np.float32(255)
        return lambda: iter([Batch(pixels, {"file": files} if files else {}, labels)])

    def predict_encoded(self, features: Array) -> Array:
        return self.model.predict_proba(features, self.options.jobs).astype(float)

    def predict_columns(self, features: Array) -> Columns:
        return build_prediction_columns(
            self.model.classes, self.predict_encoded(features), self.options.threshold
        )

    def evaluate(self, batches: Iterable[Batch]) -> Scores:
        """Match labels by their text, because a directory name is the label of its images."""
        (batch,) = batches
        outputs = self.predict_encoded(batch.features)
        labels, label_indices = np.unique(np.asarray(batch.target_values), return_inverse=True)
        codes = {str(label): code for code, label in enumerate(self.model.classes)}
        y = np.array([codes.setdefault(str(label), len(codes)) for label in labels.tolist()])[label_indices]
        report_unseen_classes(list(codes)[len(self.model.classes) :])
        return compute_all_scores("classification", y, outputs, self.model.baseline, list(codes))

    def describe(self) -> dict[str, Any]:
        return {
            "task": "classification",
            "classes": self.model.classes,
            "image_shape": self.model.network.input_shape,
            "layers": self.model.network.summary().splitlines(),
            "holdout_scores": self.model.holdout_scores,
        }
