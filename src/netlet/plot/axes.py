"""Create the Matplotlib axes that a plot is drawn on."""

from typing import Any

from matplotlib.axes import Axes


def get_or_create_axes(
    ax: Axes | None, figure_size: tuple[float, float] | None = None, projection: str | None = None
) -> Any:
    """Return `ax`, or if it is None, the axes of a new figure of `figure_size` (width, height) inches."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # imported only when needed, because pyplot selects a backend

    return pyplot.figure(figsize=figure_size, layout="constrained").add_subplot(projection=projection)
