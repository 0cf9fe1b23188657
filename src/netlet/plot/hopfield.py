"""Plot the states and the energy of a Hopfield network during recall."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from netlet.errors import InputError
from netlet.plot import style
from netlet.plot.axes import get_or_create_axes
from netlet.plot.image_grid import as_image_stack

_MAX_SWEEP_COUNT = 6  # after this many sweeps, only the fixed point is drawn


def recall(
    model: Any, probe: ArrayLike, shape: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the state and its energy after each sweep, from `probe` to a fixed point. NaN values are gray.

    shape: The (height, width) of the image. It is required if `probe` is flat and its size is not a square.
    """
    pattern = np.asarray(probe, float)
    if pattern.size != getattr(model, "n_features_in_", pattern.size):
        raise InputError(
            f"probe must be one pattern of {model.n_features_in_} values, got shape {pattern.shape}"
        )
    if shape is None and pattern.ndim == 2 and len(pattern) > 1:
        shape = pattern.shape
    initial_state = pattern.reshape(1, -1)
    fixed_point = model.recall(initial_state)
    states, tick_labels = [initial_state], ["probe"]
    while not np.array_equal(states[-1], fixed_point):
        sweep_count = len(states) if len(states) <= _MAX_SWEEP_COUNT else None
        states.append(model.recall(initial_state, max_sweeps=sweep_count))
        tick_labels.append(str(sweep_count or "end"))
    energies = np.concatenate([model.energy(state) for state in states])
    images = as_image_stack(np.concatenate(states), shape)[..., 0]

    axes: Axes = get_or_create_axes(ax, style.FIGURE_SIZE)
    axes.plot(energies, "o-", color=style.BLUE)
    axes.set_xticks(range(len(states)), tick_labels)
    axes.set(xlabel="sweeps", ylabel="energy", xlim=(-0.5, len(states) - 0.5))
    # The energy curve and its ticks take the lower half of the axes, and the images the upper half.
    min_energy, energy_range = energies.min(), np.ptp(energies) or 1
    y_min, max_tick = min_energy - 0.1 * energy_range, min_energy + 1.1 * energy_range
    axes.set_yticks([tick for tick in axes.get_yticks() if y_min <= tick <= max_tick])
    axes.set_ylim(y_min, min_energy + 2 * energy_range)
    for i, image in enumerate(images):
        inset = axes.inset_axes((i - 0.42, 0.6, 0.84, 0.36), transform=axes.get_xaxis_transform())
        inset.imshow(image, cmap="gray_r", vmin=min(images.min(), 0), vmax=1, interpolation="nearest")
        inset.set(xticks=[], yticks=[], facecolor="0.65")
    return axes
