"""Train an image model."""

import math
from collections.abc import Sequence
from time import monotonic
from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.metrics import scores
from netlet.models.conv import defaults
from netlet.models.conv.config import MAX_HOLDOUT_COUNT, ConvConfig
from netlet.models.conv.duplicates import find_duplicate_images
from netlet.models.conv.model import (
    IMAGE_DTYPE,
    ImageModel,
    infer_pixel_scale,
    move_channels_last,
    validate_images,
)
from netlet.network.architecture import is_likely_channels_first
from netlet.network.dataset import ArrayDataset
from netlet.network.network import Network
from netlet.network.stepper import GradientStepper
from netlet.training.callbacks import ScheduleTimeLimit
from netlet.training.sample_weights import compute_training_weights
from netlet.training.trainer import StopReason, run_training
from netlet.utils.array_validation import as_row_matrix
from netlet.utils.config_fields import (
    validate_parameters,
)
from netlet.utils.log import log_message
from netlet.utils.random import RandomState
from netlet.utils.typing import Array
from netlet.utils.validation import check_float

_CLOCK_CHECK_COUNT = 100  # in one run under a time limit


def train_image_model(
    X: Any,
    y: Array,
    classes: Sequence[Any],
    config: ConvConfig,
    random_state: RandomState,
    *,
    sample_weight: Array | None = None,
    holdout: float = 0.0,
    start_time: float | None = None,
) -> tuple[ImageModel, StopReason]:
    """Return the trained model, and why training stopped. `y` holds indices into `classes`.

    `holdout` is the fraction of each class that is held out for scoring. The time limit counts from
    `start_time`, a value of `time.monotonic()`.
    """
    validate_parameters(config)
    deadline, images = math.inf, validate_images(X)
    if config.time_limit is not None:
        deadline = (start_time or monotonic()) + config.time_limit
    if len(images) != len(y):
        raise InputError(
            f"X and y must have the same length, got {len(images):,} images and {len(y):,} labels"
        )
    if len(classes) < 2:
        description = f"only one class, {classes[0]!r}" if classes else "no images"
        raise InputError(f"classification requires at least 2 classes, but the data has {description}")
    if is_likely_channels_first(images.shape[1:]):
        log_message(f"images of the shape {images.shape[1:]} are read as (channels, height, width)")
        images = move_channels_last(images)
    ArrayDataset(as_row_matrix("X", images, images.shape[1:], IMAGE_DTYPE)).check_finite(IMAGE_DTYPE)

    layers = defaults.create_layers(images, len(classes), config)
    network = Network(layers, images.shape[1:], "cross_entropy", random_state=random_state)
    dataset = network.build_dataset(
        images, y, compute_training_weights(y, classes, config.class_weight, sample_weight)
    )
    holdout_rows = select_holdout(images, y, check_float("holdout", holdout, upper_bound=1), network.seed)
    if len(holdout_rows):
        dataset = dataset.take_rows(np.delete(np.arange(len(y)), holdout_rows))
    reason = _train_network(network, dataset, config, deadline)

    labels = [label if isinstance(label, str | int | float) else str(label) for label in classes]
    model = ImageModel(
        network, labels, infer_pixel_scale(images), scores.compute_baseline_prediction(y, len(classes))
    )
    if len(holdout_rows):
        outputs = network.predict(images[holdout_rows], config.n_jobs).astype(float)
        model.holdout_scores = scores.compute_summary_scores(
            "classification", y[holdout_rows], outputs, model.baseline
        )
    return model, reason


def select_holdout(images: Array, y: Array, fraction: float, seed: int) -> Array:
    """Return the indices of `fraction` of each class, rounded down so that every class stays in training.

    An image and its duplicates count as one, and are held out together.
    """
    if not fraction:
        return np.arange(0)
    roots = find_duplicate_images(images, y, seed)
    originals = np.unique(roots)
    if duplicate_count := len(y) - len(originals):
        log_message(
            f"{duplicate_count:,} of {len(y):,} images are duplicates, and are held out with their originals"
        )
    rng, fraction = np.random.default_rng(seed), min(fraction, MAX_HOLDOUT_COUNT / len(y))
    sorted_originals = originals[np.argsort(y[originals], kind="stable")]
    rows_by_class = np.split(sorted_originals, np.cumsum(np.bincount(y[originals]))[:-1])
    selected = np.concatenate(
        [rng.choice(rows, int(fraction * len(rows)), replace=False) for rows in rows_by_class]
    )
    return np.flatnonzero(np.isin(roots, selected))


def _train_network(
    network: Network, dataset: ArrayDataset, config: ConvConfig, deadline: float
) -> StopReason:
    """Train with Adam, on a schedule that is shortened if necessary to end by `deadline`."""
    optimizer, batch_size = (
        defaults.create_optimizer(config),
        defaults.select_batch_size(dataset.row_count, config),
    )
    steps_per_epoch = math.ceil(dataset.row_count / batch_size)
    epoch_count = defaults.select_epoch_count(steps_per_epoch, config)
    stepper = GradientStepper(
        network.executor, dataset, optimizer, batch_size, epoch_count, True, network.seed, config.n_jobs
    )
    step_count = epoch_count * steps_per_epoch
    time_limit = ScheduleTimeLimit(deadline, step_count, check_count=_CLOCK_CHECK_COUNT)
    reason = run_training(stepper, step_count, [time_limit])
    network.history.loss += stepper.epoch_losses
    if reason is not StopReason.INTERRUPTED:
        stepper.close()
    return reason
