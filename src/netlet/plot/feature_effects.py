"""Plots of permutation feature importance and partial dependence."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from netlet.errors import InputError
from netlet.inspection.partial_dependence import (
    MAX_AVERAGED_ROW_COUNT,
    PartialDependence,
    evaluate_grid,
    make_quantile_grid,
)
from netlet.plot import style
from netlet.plot.axes import get_or_create_axes
from netlet.plot.inputs import match_input_type, sample_row_indices

_MAX_LINE_COUNT = 4


def importance(rises: Mapping[str, float], *, most: int = 15, ax: Axes | None = None) -> Axes:
    """Plot permutation feature importances as bars, in descending order.

    rises: The increase in loss for each column, as returned by a table model's `importance`.
    most: The maximum number of columns.
    """
    if not rises:
        raise InputError("rises must contain at least one column")
    if most < 1:
        raise InputError(f"most must be >= 1, got {most}")
    names = sorted(rises, key=lambda name: -rises[name])[:most]
    axes: Axes = get_or_create_axes(ax, (style.FIGURE_SIZE[0], 1 + 0.26 * len(names)))
    axes.barh(range(len(names)), [rises[name] for name in names], color=style.BLUE)
    axes.set_yticks(range(len(names)), [style.format_label(name, 24) for name in names])
    y_label = "feature" if len(names) == len(rises) else f"{len(names)} of {len(rises):,} features"
    axes.set(xlabel="feature importance (increase in loss)", ylabel=y_label, ylim=(len(names) - 0.4, -0.6))
    return axes


def partial_dependence(model: Any, X: Any, column: str | int, *, ax: Axes | None = None) -> Axes:
    """Plot the mean prediction over the rows of `X` as `column`, a name or an index, is set to each value.

    With more than four classes or outputs, the four with the largest range are shown.
    """
    table_model = getattr(model, "model_", model)
    if hasattr(table_model, "compute_partial_dependence"):
        target = table_model.target
        return draw_partial_dependence(
            table_model.compute_partial_dependence(X, column), target.name, target.classes, ax
        )

    values = np.asarray(X, float)
    column_names = list(getattr(X, "columns", range(values.shape[-1])))
    if values.ndim != 2 or not (column in column_names or column in range(len(column_names))):
        raise InputError(f"X of shape {values.shape} has no column {column!r}")
    index = column_names.index(column) if column in column_names else int(column)
    is_classifier = hasattr(model, "classes_")
    if is_classifier and not hasattr(model, "predict_proba"):
        raise InputError(f"a classifier model must have predict_proba, got a {type(model).__name__}")
    predict = model.predict_proba if is_classifier else model.predict
    grid = make_quantile_grid(values[:, index])
    sample = values[sample_row_indices(len(values), MAX_AVERAGED_ROW_COUNT)]
    means = evaluate_grid(lambda rows: predict(match_input_type(X, rows)), sample, index, grid)
    name = str(column_names[index]) if hasattr(X, "columns") else f"x{index + 1}"
    classes = model.classes_ if is_classifier else ()
    return draw_partial_dependence(PartialDependence(name, grid, means), "output", classes, ax)


def draw_partial_dependence(
    dependence: PartialDependence,
    target_name: str,
    classes: Sequence[object],
    ax: Axes | None,
    prediction_limits: Sequence[float] = (),
) -> Axes:
    """Draw a computed partial dependence: lines for numbers and dates, or a dot plot for categories.

    `classes` is empty for regression. The prediction axis is extended to include `prediction_limits`.
    """
    column_name, grid, means = dependence
    output_names = list(classes) or [f"output {i + 1}" for i in range(means.shape[1])]
    shown_outputs = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MAX_LINE_COUNT])
    if len(classes) == 2:
        shown_outputs = shown_outputs[1:]
    prediction_label = _format_prediction_label(target_name, classes)
    axes: Axes = get_or_create_axes(ax, style.FIGURE_SIZE)
    # If the palette is large enough, a class has the same color in every plot.
    style_indices = shown_outputs if 2 < len(output_names) <= len(style.COLORS) else range(len(shown_outputs))
    lines = []
    if grid.dtype.kind in "OU":
        for output, style_index in zip(shown_outputs, style_indices, strict=True):
            marker_style = style.get_marker_style(style_index)
            lines += axes.plot(means[:, output], range(len(grid)), linestyle="", **marker_style)
        axes.set_yticks(range(len(grid)), [style.format_label(category, 14) for category in grid])
        axes.set(xlabel=prediction_label, ylabel=style.format_label(column_name, 26))
        axes.set_ylim(len(grid) - 0.5, -0.5)
        axes.update_datalim([(limit, 0) for limit in prediction_limits], updatey=False)
        axes.grid(axis="y", color="0.9")
    else:
        for output, style_index in zip(shown_outputs, style_indices, strict=True):
            lines += axes.plot(grid, means[:, output], marker=".", **style.get_line_style(style_index))
        axes.update_datalim([(0, limit) for limit in prediction_limits], updatex=False)
        axes.set(xlabel=style.format_label(column_name), ylabel=prediction_label)
    axes.autoscale_view()
    if grid.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axes.locator_params(axis="x", nbins=5)
    if len(shown_outputs) > 1:
        labels = [output_names[output] for output in shown_outputs]
        style.add_legend(axes, lines, labels, **style.LEGEND_ABOVE_AXES, fontsize="small")
    return axes


def _format_prediction_label(target_name: str, classes: Sequence[object]) -> str:
    """Return the label of the prediction axis, short enough for the small figures of the report."""
    if len(classes) == 2:
        return f"mean probability of {style.format_label(classes[1], 8)}"
    if len(classes):
        return "mean probability"
    return f"mean predicted {style.format_label(target_name)}" if len(target_name) < 12 else "mean prediction"
