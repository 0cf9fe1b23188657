"""Scatter plots of labeled rows, in two or three dimensions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from numpy.typing import ArrayLike

from netlet.errors import InputError
from netlet.plot import style
from netlet.plot.axes import get_or_create_axes
from netlet.plot.inputs import Array, flatten_column_vector, match_input_type, sample_row_indices

_GRID_SIZE = 300  # evaluation points per axis of the decision regions
_MAX_POINT_COUNT = 3000


def decision_regions(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot the rows of a two-column `X` over the regions in which `model.predict` returns each class.

    The outputs of a `Network` correspond to the sorted labels of `y`. A single output is thresholded at the
    midpoint of two numeric labels, or else at 0.5.
    """
    points, labels = np.asarray(X, float), flatten_column_vector(y)
    if points.shape[1:] != (2,) or labels.shape != points.shape[:1] or not np.isfinite(points).any(0).all():
        raise InputError(
            "X must have shape (rows, 2) with a finite value in each column, and y shape (rows,), "
            f"got {points.shape} and {labels.shape}"
        )
    lower, upper = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(upper > lower, 0.1 * (upper - lower), 1)
    x_grid, y_grid = np.linspace(lower - margin, upper + margin, _GRID_SIZE).T
    grid_points = np.dstack(np.meshgrid(x_grid, y_grid)).reshape(-1, 2)
    predictions = np.asarray(model.predict(match_input_type(X, grid_points)))
    if predictions.ndim != 1:
        predictions = _convert_outputs_to_labels(predictions, np.unique(labels))
    classes = np.union1d(labels, predictions)
    class_colors = to_rgba_array([style.get_color(index) for index in range(len(classes))], alpha=0.25)
    region_image = class_colors[np.searchsorted(classes, predictions)].reshape(_GRID_SIZE, _GRID_SIZE, 4)

    axes: Axes = get_or_create_axes(ax, style.FIGURE_SIZE)
    extent = x_grid[0], x_grid[-1], y_grid[0], y_grid[-1]
    axes.imshow(region_image, origin="lower", extent=extent, aspect="auto")
    _draw_points(axes, points, labels, classes)
    x_label, y_label = map(style.format_label, getattr(X, "columns", ("x₁", "x₂")))
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _convert_outputs_to_labels(outputs: Array, classes: Array) -> Any:
    """Return the class for each row of the (rows, outputs) network `outputs`."""
    if outputs.shape[1] == len(classes):
        return classes[outputs.argmax(axis=1)]
    if (outputs.shape[1], len(classes)) != (1, 2):
        raise InputError(
            f"model must have one output for each of the {len(classes)} classes of y, got {outputs.shape[1]}"
        )
    threshold = classes.mean() if classes.dtype.kind in "iuf" else 0.5
    return np.where(outputs[:, 0] >= threshold, classes[1], classes[0])


def code(model: Any, X: Any, y: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the latent representation `model.transform(X)`, with a color for each label of `y`.

    With more than two latent dimensions, the first two principal components are shown.
    """
    points = np.asarray(model.transform(X), float)
    labels = np.zeros(len(points)) if y is None else np.asarray(y)
    if min(points.shape) < 2 or labels.shape != points.shape[:1]:
        raise InputError(
            "model.transform(X) must have at least 2 rows and 2 columns, and y one label per row, "
            f"got shapes {points.shape} and {labels.shape}"
        )
    axis_name = "latent dimension"
    if points.shape[1] > 2:
        axis_name = "principal component"
        centered = points - points.mean(axis=0)
        eigenvectors = np.linalg.eigh(centered.T @ centered).eigenvectors  # by ascending eigenvalue
        points = centered @ eigenvectors[:, [-1, -2]]
    axes: Axes = get_or_create_axes(ax, style.FIGURE_SIZE)
    _draw_points(axes, points, labels, np.unique(labels))
    axes.set(xlabel=f"{axis_name} 1", ylabel=f"{axis_name} 2")
    return axes


def _draw_points(axes: Any, points: Array, labels: Array, classes: Array) -> None:
    """Draw a sample of the (rows, 2) `points`, with a marker style and a legend entry for each class."""
    rows = sample_row_indices(len(points), _MAX_POINT_COUNT)
    points, labels = points[rows], labels[rows]
    marker_area = float(np.clip(6000 / len(rows), 8, 80))
    handles = [
        axes.scatter(*points[labels == label].T, s=marker_area, linewidths=0, **style.get_marker_style(index))
        for index, label in enumerate(classes)
    ]
    if len(classes) > 1:
        legend_options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        style.add_legend(axes, handles, classes, **legend_options, markerscale=(40 / marker_area) ** 0.5)


def classes_3d(
    X: ArrayLike, y: ArrayLike, predicted: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot a three-column `X` in 3D, colored by class. Rows where `predicted` != `y` are circled."""
    points, labels = np.asarray(X, float), np.asarray(y)
    predictions = labels if predicted is None else np.asarray(predicted)
    if points.shape[1:] != (3,) or not labels.shape == predictions.shape == points.shape[:1]:
        raise InputError(
            "X must have shape (rows, 3), and y and predicted shape (rows,), "
            f"got {points.shape}, {labels.shape} and {predictions.shape}"
        )
    if ax is not None and ax.name != "3d":
        raise InputError(f"ax must be created with projection='3d', got projection={ax.name!r}")
    axes = get_or_create_axes(ax, projection="3d")
    for index, label in enumerate(np.unique(labels)):
        coordinates, marker_style = points[labels == label].T, style.get_marker_style(index)
        axes.scatter(*coordinates, s=12, depthshade=False, label=style.format_label(label), **marker_style)
    if predicted is not None:
        misclassified = points[labels != predictions]
        circle_style = {"s": 70, "facecolors": "none", "edgecolors": "black", "depthshade": False}
        legend_label = f"misclassified: {len(misclassified):,} of {len(points):,}"
        axes.scatter(*misclassified.T, **circle_style, label=legend_label)
    x_label, y_label, z_label = map(style.format_label, getattr(X, "columns", ("x₁", "x₂", "x₃")))
    axes.set(xlabel=x_label, ylabel=y_label, zlabel=z_label)
    axes.set_box_aspect(None, zoom=0.9)  # otherwise the figure clips the z label
    axes.legend(loc="upper left")
    return axes  # type: ignore[no-any-return]
