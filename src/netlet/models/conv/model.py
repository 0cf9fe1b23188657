"""A trained image classifier: input validation, prediction and serialization."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from netlet import store
from netlet.errors import InputError
from netlet.metrics import scores
from netlet.network.architecture import is_likely_channels_first
from netlet.network.network import Network
from netlet.store.pickling import reduce_model
from netlet.utils.array_validation import as_numeric_array
from netlet.utils.atomic_write import StrPath
from netlet.utils.containers import make_label_array
from netlet.utils.typing import Array

# The pixel scales. Model files store these strings.
BYTE_SCALE, UNIT_SCALE, OTHER_SCALE = "bytes from 0 to 255", "fractions from 0 to 1", "other numbers"
IMAGE_DTYPE = np.dtype("float32")
_MIN_BYTE_PEAK = 32  # integers that are all below this may be counts or masks, not intensities
_SAMPLE_IMAGE_COUNT = 16  # evenly spaced images whose pixels must be integers for BYTE_SCALE


def validate_images(X: Any) -> Array:
    """Validate `X`, and return it with shape (n, height, width, channels) and a dtype that kernels read."""
    images = as_numeric_array("X", X, IMAGE_DTYPE)
    if images.ndim not in (3, 4) or not all(images.shape[1:]):
        raise InputError(
            f"X must have the shape (n, height, width) or (n, height, width, channels), got {images.shape}"
        )
    return images if images.ndim == 4 else images[..., None]


def move_channels_last(images: Array) -> Array:
    """Convert (n, channels, height, width) to a contiguous (n, height, width, channels)."""
    return np.ascontiguousarray(np.moveaxis(images, 1, -1))


def infer_pixel_scale(images: Array) -> str:
    """Return BYTE_SCALE, UNIT_SCALE or OTHER_SCALE, from the range of the pixel values."""
    if not images.size:
        return OTHER_SCALE
    if images.dtype == np.uint8:
        return BYTE_SCALE if images.max() >= _MIN_BYTE_PEAK else OTHER_SCALE
    min_value, max_value = images.min(), images.max()
    if (
        min_value >= 0
        and _MIN_BYTE_PEAK <= max_value <= 255
        and not (images[:: len(images) // _SAMPLE_IMAGE_COUNT + 1] % 1).any()
    ):
        return BYTE_SCALE  # byte values in a wider dtype
    return UNIT_SCALE if min_value >= 0 and 0 < max_value <= 1 else OTHER_SCALE


@dataclass
class ImageModel:
    """A trained image classifier, as `training.train_image_model` returns it. Prediction is thread-safe."""

    network: Network
    classes: list[Any]
    scale: str  # of the pixels in training
    baseline: Array  # the class frequencies in the training data
    holdout_scores: scores.Scores | None = None
    _kind = "conv"

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> Array:
        """Return probabilities of shape (n, classes). `X` must have the training images' shape and scale."""
        images, shape = validate_images(X), self.network.input_shape
        if shape != images.shape[1:] == (shape[2], *shape[:2]) and is_likely_channels_first(images.shape[1:]):
            images = move_channels_last(images)
        if images.shape[1:] != shape:
            raise InputError(f"the model takes images of the shape {shape}, got {images.shape[1:]}")
        if self.scale == UNIT_SCALE or (self.scale == BYTE_SCALE and images.dtype != np.uint8):
            self._require_same_scale(images)
        return self.network.predict(images, n_jobs)

    def _require_same_scale(self, images: Array) -> None:
        """Raise `InputError` if the scale is off by 255, which would silently give wrong predictions."""
        scale = infer_pixel_scale(images)
        if scale == self.scale:
            return
        if scale == BYTE_SCALE or (scale == UNIT_SCALE and any((image % 1).any() for image in images)):
            operation = "divide" if scale == BYTE_SCALE else "multiply"
            raise InputError(
                f"expected pixels that are {self.scale}, as in training, got {scale}: {operation} them by 255"
            )

    def predict(self, X: Any, n_jobs: int | None = None) -> Array:
        """Return the most probable class label of each image."""
        labels: Array = make_label_array(self.classes)[self.predict_proba(X, n_jobs).argmax(axis=1)]
        return labels

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the JSON metadata and the named arrays that `from_state` takes."""
        network, arrays = self.network.get_state()
        metadata = {"classes": self.classes, "scale": self.scale, "holdout_scores": self.holdout_scores}
        return metadata | {"network": network}, arrays | {"baseline": self.baseline}

    @classmethod
    def from_state(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Validate the contents of a model file, and return the model."""
        network, classes = Network.from_state(metadata["network"], arrays), list(metadata["classes"])
        if (
            len(network.input_shape) != 3
            or not network.output_shape == (len(set(classes)),) == arrays["baseline"].shape
        ):
            raise ValueError("the network must have image inputs, and one output and baseline for each class")
        return cls(network, classes, str(metadata["scale"]), arrays["baseline"], metadata["holdout_scores"])

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_model(self, self._kind)

    def save(self, path: StrPath) -> None:
        """Write the model to a file that `netlet.load` opens."""
        store.write(path, self._kind, *self.get_state())
