"""Colorblind-safe colors, line and marker styles, and label formatting for all plots."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes

# The Okabe-Ito palette
BLUE, RED = "#0072B2", "#D55E00"
COLORS = (BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", RED, "#000000", "#F0E442")
MARKERS = "os^DvP*X<"  # 9 markers and 8 colors give 72 distinct combinations
LINE_STYLES = ("-", "--", "-.", ":")
REFERENCE_LINE: dict[str, Any] = {"color": "0.4", "linestyle": "--", "linewidth": 1}
LEGEND_ABOVE_AXES: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "ncols": 2,
    "frameon": False,
}
FIGURE_SIZE = (5.2, 3.6)  # inches
MAX_LEGEND_ENTRY_COUNT = 12


def get_color(index: int) -> str:
    """Return the color of the series `index`. The palette repeats."""
    return COLORS[index % len(COLORS)]


def get_line_style(index: int) -> dict[str, Any]:
    """Return the Matplotlib keyword arguments for the line of the series `index`."""
    return {"color": get_color(index), "linestyle": LINE_STYLES[index % len(LINE_STYLES)]}


def get_marker_style(index: int) -> dict[str, Any]:
    """Return the Matplotlib keyword arguments for the markers of the series `index`."""
    return {"color": get_color(index), "marker": MARKERS[index % len(MARKERS)]}


def format_label(value: object, max_length: int = 40) -> str:
    """Return `value` as one line, with its middle elided beyond `max_length`, and with mathtext escaped."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    if len(text) > max_length:
        prefix_length, suffix_length = max_length // 2, (max_length - 1) // 2
        text = f"{text[:prefix_length]}…{text[-suffix_length:]}"
    return text.replace("$", r"\$")


def add_legend(axes: Axes, handles: Sequence[Any], labels: Iterable[object], **options: Any) -> None:
    """Add a legend to `axes`, unless it would have more than `MAX_LEGEND_ENTRY_COUNT` entries.

    The labels are passed explicitly, because an automatic legend omits those that start with an underscore.
    """
    if len(handles) <= MAX_LEGEND_ENTRY_COUNT:
        axes.legend(handles, [format_label(label, 24) for label in labels], **options)
