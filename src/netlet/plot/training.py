"""Plot the loss against the epoch, and the score against the size of the training set."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from netlet.errors import InputError
from netlet.plot import style
from netlet.plot.axes import get_or_create_axes

_MAX_TICK_COUNT = 7


def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the loss per epoch, on a logarithmic axis if the losses span more than a factor of ten.

    model: A fitted model, or a dict that maps curve names to lists of losses.
    """
    if isinstance(model, Mapping):
        histories = model
    elif history := getattr(model, "history", None):
        histories = {"training": history.loss, "validation": history.validation_loss}
    else:
        histories = {"training": getattr(model, "loss_curve_", ())}
    curves = {name: np.asarray(losses, float) for name, losses in histories.items() if len(losses)}
    if not curves:
        raise InputError(f"model must be fitted, got a {type(model).__name__} with no loss history")
    axes: Axes = get_or_create_axes(ax, style.FIGURE_SIZE)
    epoch_count = max(map(len, curves.values()))
    lines = []
    for i, losses in enumerate(curves.values()):
        # A model's curves end at the same epoch: a shorter one had validation data only in a later `fit`.
        epoch_offset = 0 if isinstance(model, Mapping) else epoch_count - len(losses)
        epochs = np.arange(len(losses)) + 1 + epoch_offset
        lines += axes.plot(epochs, losses, marker="." if len(losses) < 30 else "", **style.get_line_style(i))
    all_losses = np.concatenate(list(curves.values()))
    if 0 < 10 * all_losses.min() < all_losses.max():
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="epoch", ylabel="loss")
    style.add_legend(axes, lines, curves)
    return axes


def learning_curve(
    rows: ArrayLike, scores: ArrayLike, *, name: str = "held-out score", ax: Axes | None = None
) -> Axes:
    """Plot the score against the training set size: the score of each seed, their range and their mean.

    rows: The numbers of training rows, of shape (sizes,).
    scores: The scores, of shape (seeds, sizes).
    name: The label of the score axis.
    """
    sizes = np.asarray(rows, float)
    seed_scores = np.atleast_2d(np.asarray(scores, float))
    if sizes.ndim != 1 or seed_scores.shape[1:] != sizes.shape or not seed_scores.size or not all(sizes > 0):
        raise InputError(
            "rows must be positive counts of shape (sizes,), and scores must have shape (seeds, sizes), "
            f"got {sizes.shape} and {seed_scores.shape}"
        )
    axes: Axes = get_or_create_axes(ax, style.FIGURE_SIZE)
    seed_count = len(seed_scores)
    axes.plot(sizes, seed_scores.mean(axis=0), "o-", color=style.BLUE, label=f"mean of {seed_count} seeds")
    if seed_count > 1:
        lower, upper = seed_scores.min(axis=0), seed_scores.max(axis=0)
        axes.fill_between(sizes, lower, upper, color=style.BLUE, alpha=0.2, linewidth=0, label="min to max")
        axes.plot(sizes, seed_scores.T, ".", color=style.BLUE, markersize=3)
        axes.legend()
    axes.set(xscale="log", xlabel="training rows", ylabel=style.format_label(name))
    ticks = sizes[:: math.ceil(len(sizes) / _MAX_TICK_COUNT)]
    axes.set_xticks(ticks, [f"{size:,.0f}" for size in ticks])
    axes.set_xticks([], minor=True)
    return axes
