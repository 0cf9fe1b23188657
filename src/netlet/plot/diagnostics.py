"""Plots that compare predictions with the true targets: confusion matrix, calibration and residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from netlet.errors import InputError
from netlet.metrics.confidence import Z_95
from netlet.plot import style
from netlet.plot.axes import get_or_create_axes
from netlet.plot.inputs import Array, check_predictions, sample_row_indices

_MAX_POINT_COUNT = 2000
_MAX_BIN_COUNT = 10
_MIN_ROWS_PER_BIN = 30
_MAX_HORIZONTAL_LABEL_LENGTH = 27  # characters along the x axis; longer tick labels are rotated
_ROTATED_LABELS: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def confusion(y: ArrayLike, predicted: ArrayLike, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix. Each cell shows a row count, shaded by its fraction of the true class.

    most: The maximum number of classes. Beyond it, those with the fewest misclassifications are merged.
    """
    if most < 2:
        raise InputError(f"most must be >= 2, got {most}")
    classes, codes = np.unique(np.concatenate(check_predictions(y, predicted)), return_inverse=True)
    true_codes, predicted_codes = codes.reshape(2, -1)
    labels = [style.format_label(label, 14) for label in classes]
    has_merged_classes = len(classes) > most
    if has_merged_classes:
        is_misclassified = true_codes != predicted_codes
        error_codes = np.append(true_codes[is_misclassified], predicted_codes[is_misclassified])
        error_counts = np.bincount(error_codes, minlength=len(classes))
        kept_codes = np.sort(np.argsort(-error_counts, kind="stable")[: most - 1])
        merged_codes = np.full(len(classes), most - 1)
        merged_codes[kept_codes] = np.arange(most - 1)
        labels = [*(labels[code] for code in kept_codes), f"{len(classes) - len(kept_codes):,} others"]
        true_codes, predicted_codes = merged_codes[true_codes], merged_codes[predicted_codes]
    size = len(labels)
    flat_counts = np.bincount(true_codes * size + predicted_codes, minlength=size * size)
    counts = np.ma.masked_array(flat_counts.reshape(size, size))
    if has_merged_classes:
        counts[-1, -1] = np.ma.masked  # this cell would mix correct and incorrect predictions
    fractions = counts / np.maximum(np.bincount(true_codes, minlength=size), 1)[:, None]

    axes: Axes = get_or_create_axes(ax, (3 + 0.2 * size, 2.7 + 0.2 * size))
    axes.pcolormesh(np.arange(size), np.arange(size), fractions, cmap="Blues", vmin=0, vmax=1)
    is_compact = size > 5
    font_size = "small" if is_compact else None
    for row, column in zip(*counts.nonzero(), strict=True):
        count = counts[row, column]
        text = f"{count / 1000:,.0f}k" if is_compact and count >= 1000 else f"{count:,}"
        text_color = "white" if fractions[row, column] > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=text_color, size=font_size)
    needs_rotation = size * max(map(len, labels)) > _MAX_HORIZONTAL_LABEL_LENGTH
    axes.set_xticks(range(size), labels, **(_ROTATED_LABELS if needs_rotation else {}))
    axes.set_yticks(range(size), labels)
    axes.set(xlabel="predicted class", ylabel="true class", ylim=(size - 0.5, -0.5))
    return axes


def calibration(
    y: ArrayLike,
    probabilities: ArrayLike,
    classes: Sequence[object] | Array | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the observed frequency against the predicted probability, in quantile bins with 95% intervals.

    With two classes, the probability is that of the second class; with more, that of the predicted class.

    classes: The label of each column of `probabilities`. The default is the sorted labels of `y`.
    """
    P = np.asarray(probabilities, float)
    labels = np.unique(y) if classes is None else np.asarray(classes)
    if P.ndim == 1 or P.shape[1:] == (1,):
        P = np.column_stack([1 - P, P])
    if P.shape[1:] != labels.shape or not ((P >= 0) & (P <= 1)).all():
        raise InputError(
            f"probabilities must have shape (rows, {len(labels)} classes) and values in [0, 1], "
            f"got shape {P.shape}"
        )
    is_binary = len(labels) == 2
    class_indices = np.ones(len(P), int) if is_binary else P.argmax(axis=1)
    class_probabilities = P[np.arange(len(P)), class_indices]
    is_true_class = np.equal(*check_predictions(y, labels[class_indices]))

    # Binning by value keeps equal probabilities in one bin, so the result is independent of the row order.
    bin_count = min(max(len(P) // _MIN_ROWS_PER_BIN, 1), _MAX_BIN_COUNT)
    bin_edges = np.quantile(class_probabilities, np.arange(1, bin_count) / bin_count)
    _, bin_indices = np.unique(np.searchsorted(bin_edges, class_probabilities), return_inverse=True)
    row_counts = np.bincount(bin_indices)
    mean_probabilities = np.bincount(bin_indices, class_probabilities) / row_counts
    frequencies = np.bincount(bin_indices, is_true_class) / row_counts
    lower, upper = _compute_wilson_interval(frequencies, row_counts)

    axes: Axes = get_or_create_axes(ax, (4.2, 3.8))
    axes.plot([0, 1], [0, 1], **style.REFERENCE_LINE, label="perfect calibration")
    axes.plot(mean_probabilities, frequencies, "o-", color=style.BLUE, markersize=4, label="model")
    axes.vlines(mean_probabilities, lower, upper, color=style.BLUE, alpha=0.5, label="95% interval")
    class_label = style.format_label(labels[1], 16) if is_binary else "predicted class"
    axes.set(xlabel=f"probability of {class_label}", ylabel="observed frequency")
    axes.legend(loc="upper left")
    return axes


def _compute_wilson_interval(p: Array, n: Array) -> tuple[Array, Array]:
    """Return the bounds of the 95% Wilson score interval for the proportions `p` of `n` trials.

    With c = z² / n, they are (p + c/2 ± sqrt(c p (1 - p) + c²/4)) / (1 + c).
    """
    c = Z_95**2 / n
    center = (p + c / 2) / (1 + c)
    half_width = np.sqrt(c * p * (1 - p) + c**2 / 4) / (1 + c)
    return center - half_width, center + half_width


def residuals(y: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot the residual against the prediction for up to 2,000 rows, and the binned mean over all rows."""
    y_true, y_predicted = (values.astype(float) for values in check_predictions(y, predicted))
    errors, row_count = y_true - y_predicted, len(y_true)
    rows = sample_row_indices(row_count, _MAX_POINT_COUNT)
    axes: Axes = get_or_create_axes(ax, style.FIGURE_SIZE)
    label = "rows" if len(rows) == row_count else f"{len(rows):,} of {row_count:,} rows"
    axes.plot(
        y_predicted[rows], errors[rows], ".", color=style.BLUE, alpha=0.55, markeredgewidth=0, label=label
    )
    axes.axhline(0, **style.REFERENCE_LINE)
    bin_count = min(row_count // _MIN_ROWS_PER_BIN, _MAX_BIN_COUNT)
    if bin_count > 1:
        bins = np.array_split(np.argsort(y_predicted), bin_count)
        mean_predictions = [y_predicted[bin_rows].mean() for bin_rows in bins]
        mean_errors = [errors[bin_rows].mean() for bin_rows in bins]
        axes.plot(mean_predictions, mean_errors, color=style.RED, linewidth=2, label="mean")
    axes.set(xlabel="predicted value", ylabel="residual (actual − predicted)")
    axes.locator_params(axis="x", nbins=5)
    axes.legend(**style.LEGEND_ABOVE_AXES)
    return axes
