"""Render the figures of the report as inline SVG."""

import io
import warnings
from collections.abc import Callable

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Figure sizes in inches, small enough that the labels are legible on a phone.
SMALL_SIZE, SQUARE_SIZE, LARGE_SIZE = (3.6, 2.7), (3.6, 3.3), (4.6, 4.4)
_RC_PARAMS = {"svg.fonttype": "none", "svg.hashsalt": "netlet", "font.sans-serif": ["DejaVu Sans"]}
_EMPTY_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def render_svg(draw_plot: Callable[..., Axes], figure_size: tuple[float, float]) -> Markup:
    """Call `draw_plot(ax=...)` on a new figure of `figure_size` inches, and return its `<svg>` element.

    Matplotlib escapes the labels and writes them as text, not as paths. The browser renders them with its
    fonts, so glyphs that Matplotlib's font lacks are displayed too.
    """
    buffer = io.StringIO()
    with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figure_size, layout="constrained")
        draw_plot(ax=figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata=_EMPTY_METADATA)
    document = buffer.getvalue()
    return Markup(document[document.index("<svg") :])
