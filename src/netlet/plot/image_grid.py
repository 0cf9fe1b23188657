"""Plot a stack of images as a grid."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from netlet.errors import InputError
from netlet.plot.axes import get_or_create_axes
from netlet.plot.style import format_label

# Limits on the longer dimension, in a new figure.
_MAX_FIGURE_INCHES, _MAX_IMAGE_INCHES = 8, 1


def images(
    X: ArrayLike,
    shape: Sequence[int] | None = None,
    *,
    columns: int | None = None,
    labels: Sequence[object] | NDArray[Any] | None = None,
    scale_each: bool = False,
    cmap: str = "gray_r",
    ax: Axes | None = None,
) -> Axes:
    """Plot `X`, of shape (images, height, width) or (images, height, width, 1 or 3 channels), as a grid.

    shape: The shape of one image. It is required if `X` has flat rows that are not square images.
    columns: The number of grid columns. The default is one row for up to ten images, and else a square.
    labels: A title for each image.
    scale_each: Normalize the intensity range of each image separately, instead of all together.
    """
    stack = as_image_stack(X, shape)
    image_count, height, width, channel_count = stack.shape
    if columns is None:
        columns = image_count if image_count <= 10 else math.ceil(math.sqrt(image_count))
    if columns < 1:
        raise InputError(f"columns must be >= 1, got {columns}")
    labels = None if labels is None else list(labels)  # a pandas Series would be indexed by label
    if labels is not None and len(labels) != image_count:
        raise InputError(f"labels must have one value for each of {image_count} images, got {len(labels)}")
    scale_axes = (1, 2, 3) if scale_each else None
    stack = stack - stack.min(scale_axes, keepdims=True)
    stack = stack / np.ma.masked_equal(stack.max(scale_axes, keepdims=True), 0).filled(1)

    # All images are copied into one array, in which the padding is masked and therefore transparent.
    padding = math.ceil(max(height, width) / 14)
    top_padding = padding if labels is None else max(padding, math.ceil(height / 3))
    cell_height, cell_width = height + top_padding, width + padding
    row_count = math.ceil(image_count / columns)
    grid_height, grid_width = row_count * cell_height, columns * cell_width - padding
    grid = np.ma.masked_array(np.zeros((grid_height, grid_width, channel_count)), mask=True)
    inches_per_pixel = min(
        _MAX_IMAGE_INCHES / max(cell_height, cell_width), _MAX_FIGURE_INCHES / max(grid_height, grid_width)
    )
    figure_size = max(grid_width * inches_per_pixel, 1), max(grid_height * inches_per_pixel, 1)
    axes: Axes = get_or_create_axes(ax, figure_size)
    for i, image in enumerate(stack):
        row, column = divmod(i, columns)
        top, left = row * cell_height + top_padding, column * cell_width
        grid[top : top + height, left : left + width] = image
        if labels is not None:
            center = left + (width - 1) / 2
            axes.text(center, top - 0.5, format_label(labels[i]), ha="center", va="bottom", size="small")
    pixels: NDArray[Any]
    if channel_count == 1:
        pixels = grid[..., 0]
    else:
        alpha = grid.count(axis=2) == 3
        pixels = np.dstack([grid.filled(0), alpha])
    axes.imshow(pixels, cmap=cmap, vmin=0, vmax=1, interpolation="nearest")
    axes.set_axis_off()
    return axes


def as_image_stack(X: ArrayLike, shape: Sequence[int] | None) -> Any:
    """Return `X` as a masked array of shape (images, height, width, channels), with NaN and inf masked."""
    values = np.ma.masked_invalid(np.asarray(X, float))
    if shape is None:
        shape = (math.isqrt(values.shape[1]),) * 2 if values.ndim == 2 else values.shape[1:]
    shape = (*shape, 1) if len(shape) == 2 else tuple(shape)
    if not values.size or shape[2:] not in ((1,), (3,)) or math.prod(values.shape[1:]) != math.prod(shape):
        raise InputError(
            "X must be a stack of images with 1 or 3 channels, or flat rows that are square images "
            f"or match shape=(height, width), got shape {values.shape}"
        )
    return values.reshape(-1, *shape)
