"""Plot a dense network as a graph, with a node for each unit and an edge for each weight."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from netlet.errors import InputError
from netlet.plot import style
from netlet.plot.axes import get_or_create_axes
from netlet.plot.inputs import Array, get_layer_weights

_MIN_LINE_WIDTH, _MAX_LINE_WIDTH = 0.2, 4.0  # points


def network(
    model: Any,
    *,
    inputs: Sequence[object] | None = None,
    outputs: Sequence[object] | None = None,
    most: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Plot dense layers with a line per weight: blue if positive, red if negative, and wider if larger.

    Biases are not drawn.

    inputs, outputs: The unit names. The defaults are the model's feature names and classes.
    most: The maximum number of units per layer. Those with the largest absolute weights are shown.
    """
    weights = get_layer_weights(model)
    if any(W.ndim != 2 for W in weights) or any(a.shape[1] != len(b) for a, b in pairwise(weights)):
        raise InputError("model must have only dense layers; use `filters` for a convolutional network")
    if not weights:
        raise InputError("model must have at least one layer with weights")
    if most < 1:
        raise InputError(f"most must be >= 1, got {most}")
    layer_sizes = [len(weights[0]), *(W.shape[1] for W in weights)]
    for parameter, names, size in ("inputs", inputs, layer_sizes[0]), ("outputs", outputs, layer_sizes[-1]):
        if names is not None and len(names) != size:
            raise InputError(f"{parameter} must have one name for each of {size} units, got {len(names)}")
    if inputs is None:
        inputs = getattr(model, "feature_names_in_", None)
    if outputs is None:
        outputs = getattr(model, "classes_", [])[-layer_sizes[-1] :]

    # Layer i is drawn at x = i, with its units centered on y = 0.
    shown_units = _select_units(weights, layer_sizes, most)
    y_positions = [(len(units) - 1) / 2 - np.arange(len(units)) for units in shown_units]
    max_unit_count = max(map(len, shown_units))
    figure_size = 2.4 + 1.1 * len(layer_sizes), max(1.4 + 0.26 * max_unit_count, 3)
    axes: Axes = get_or_create_axes(ax, figure_size)

    shown_weights = [W[np.ix_(shown_units[i], shown_units[i + 1])] for i, W in enumerate(weights)]
    max_weight = max(np.abs(W).max() for W in shown_weights) or 1
    for i, W in enumerate(shown_weights):
        order = np.argsort(np.abs(W), axis=None)  # the largest weights are drawn last, on top
        values = W.ravel()[order]
        unit_pairs = zip(*np.unravel_index(order, W.shape), strict=True)
        edges = LineCollection(
            [[(i, y_positions[i][start]), (i + 1, y_positions[i + 1][end])] for start, end in unit_pairs],
            colors=[style.BLUE if value > 0 else style.RED for value in values],
            linewidths=_MIN_LINE_WIDTH + (_MAX_LINE_WIDTH - _MIN_LINE_WIDTH) * np.abs(values) / max_weight,
            alpha=0.75,
        )
        axes.add_collection(edges)
    for i, y in enumerate(y_positions):
        axes.scatter(np.full(len(y), i), y, s=150, c="white", edgecolors="0.2", zorder=3)
    for i, names, prefix, x_offset, alignment in (
        (0, inputs, "x", -10, "right"),
        (len(weights), outputs, "y", 10, "left"),
    ):
        for unit, y in zip(shown_units[i], y_positions[i], strict=True):
            name = names[unit] if names is not None and len(names) else f"{prefix}{unit + 1}"
            label = style.format_label(name, 20)
            axes.annotate(label, (i, y), (x_offset, 0), textcoords="offset points", ha=alignment, va="center")

    layer_names = ["input", *["hidden"] * (len(layer_sizes) - 2), "output"]
    size_labels = [f"{size:,}" if size <= most else f"{most} of {size:,}" for size in layer_sizes]
    tick_labels = [f"{name}\n{size}" for name, size in zip(layer_names, size_labels, strict=True)]
    axes.set_xticks(range(len(layer_sizes)), tick_labels)
    axes.set(yticks=[], frame_on=False, ylim=(-max_unit_count / 2, max_unit_count / 2))
    axes.tick_params(length=0)
    handles = [Line2D([], [], color=color, linewidth=_MAX_LINE_WIDTH) for color in (style.BLUE, style.RED)]
    legend_labels = [f"weight +{max_weight:.2g}", f"weight −{max_weight:.2g}"]
    style.add_legend(axes, handles, legend_labels, **style.LEGEND_ABOVE_AXES)
    return axes


def _select_units(weights: list[Array], layer_sizes: list[int], max_count: int) -> list[Array]:
    """Return, per layer, the sorted indices of the units with the largest sums of absolute weights."""
    weight_sums = [np.zeros(size) for size in layer_sizes]
    for i, W in enumerate(weights):
        weight_sums[i] += np.abs(W).sum(axis=1)
        weight_sums[i + 1] += np.abs(W).sum(axis=0)
    return [np.sort(np.argsort(-sums, kind="stable")[:max_count]) for sums in weight_sums]
