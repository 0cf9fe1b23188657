"""Plot a model of one input and one output over its data, statically or as an animation during training."""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from PIL import Image

from netlet.errors import InputError
from netlet.plot.axes import get_or_create_axes
from netlet.plot.inputs import Array
from netlet.utils.atomic_write import StrPath, check_suffix, write_atomically

TargetFunction = Callable[[Array], ArrayLike]
_GRID_SIZE = 200  # inputs at which the model is evaluated
_MAX_FRAME_COUNT = 100
_LAST_FRAME_DURATION_MS = 1500


class _Frame(NamedTuple):
    """The model's predictions on the grid, after `step` training steps."""

    step: int
    predictions: Array


def curve(
    model: Any, X: ArrayLike, T: ArrayLike, *, truth: TargetFunction | None = None, ax: Axes | None = None
) -> Axes:
    """Plot `model.predict` against its one input, with the data `X`, `T` and the true function `truth`."""
    axes, prediction_line = _draw_background(X, T, truth, ax)
    prediction_line.set_ydata(_predict_on_grid(model, prediction_line))
    axes.update_datalim(prediction_line.get_xydata())
    axes.autoscale_view()
    return axes


def _draw_background(
    X: ArrayLike, T: ArrayLike, truth: TargetFunction | None, ax: Axes | None
) -> tuple[Axes, Line2D]:
    """Draw the data and the true function. Return the axes and a prediction line whose y values are NaN."""
    x, t = np.asarray(X, float), np.asarray(T, float)
    if not (x.ndim and t.ndim and 0 < x.size == len(x) == len(t) == t.size):
        raise InputError(
            f"X and T must have one input and one target per row, got shapes {x.shape} and {t.shape}"
        )
    axes = get_or_create_axes(ax)
    grid = np.linspace(np.nanmin(x), np.nanmax(x), _GRID_SIZE)
    axes.plot(x.ravel(), t.ravel(), ".", color="0.7", markersize=4, label="data")
    if truth is not None:
        axes.plot(grid, truth(grid), "--", color="0.2", linewidth=1, label="truth")
    (prediction_line,) = axes.plot(grid, np.full_like(grid, np.nan), linewidth=2, label="fit")
    axes.set(xlabel="input", ylabel="output")
    axes.legend(loc="upper left")
    return axes, prediction_line


def _predict_on_grid(model: Any, line: Line2D) -> Array:
    """Return the model's predictions at the x values of `line`."""
    predictions = np.asarray(model.predict(np.asarray(line.get_xdata())[:, None]))
    if predictions.size != _GRID_SIZE:
        raise InputError(f"model must have one output, got {predictions.size // _GRID_SIZE}")
    return predictions.ravel()


class LiveCurve:
    """A callback for `Network.fit` that redraws `curve` in a window or a notebook, and can `save` a GIF.

    One instance can be used in any number of `fit` calls. Without a display, it only records frames.

    X, T: The data, with one input and one target per row.
    truth: The true function, to plot for comparison.
    fps: The maximum number of redraws per second, and the frame rate of the GIF.
    ax: The axes to draw on. None creates a figure.
    """

    def __init__(
        self,
        X: ArrayLike,
        T: ArrayLike,
        *,
        truth: TargetFunction | None = None,
        fps: float = 15,
        ax: Axes | None = None,
    ) -> None:
        if not fps > 0:
            raise InputError(f"fps must be > 0, got {fps!r}")
        self.fps = fps
        self.ax, self._prediction_line = _draw_background(X, T, truth, ax)
        self._figure = self.ax.get_figure(root=True)
        self._frames: list[_Frame] = []  # one per `_frame_stride` calls
        self._latest_frame: _Frame | None = None
        self._call_count = 0
        self._frame_stride = 1
        self._next_redraw_time = 0.0
        self._display_handle: Any = None  # IPython's handle of the figure in a notebook
        self._is_window_open = False

    def __call__(self, net: Any, step: int) -> None:
        self._latest_frame = _Frame(step, _predict_on_grid(net, self._prediction_line))
        if self._call_count % self._frame_stride == 0:
            self._frames.append(self._latest_frame)
            if len(self._frames) > _MAX_FRAME_COUNT:
                self._frames = self._frames[::2]
                self._frame_stride *= 2
        self._call_count += 1
        self._update_artists(self._latest_frame)
        start_time = time.monotonic()
        if start_time >= self._next_redraw_time:
            self._redraw()
            end_time = time.monotonic()
            # Wait at least as long as the redraw took, so that drawing takes at most half of the time.
            self._next_redraw_time = end_time + max(1 / self.fps, end_time - start_time)

    def _update_artists(self, frame: _Frame) -> None:
        self._prediction_line.set_ydata(frame.predictions)
        self.ax.title.set_text(f"Step {frame.step:,}")

    def _redraw(self) -> None:
        """Show the current figure in the window or the notebook, if there is one."""
        figure: Any = self._figure
        shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
        if figure.canvas.required_interactive_framework and figure.canvas.manager:
            if not self._is_window_open:
                figure.show()
                self._is_window_open = True
            figure.canvas.draw_idle()
            figure.canvas.flush_events()
        elif self._display_handle:
            self._display_handle.update(figure)
        elif hasattr(shell, "kernel"):
            self._display_handle = sys.modules["IPython.display"].display(figure, display_id=True)
            self._register_final_redraw(shell)

    def _register_final_redraw(self, shell: Any) -> None:
        """Redraw when the notebook cell ends, because the rate limit may have skipped the last frame."""

        def redraw_and_unregister(*_: object) -> None:
            shell.events.unregister("post_run_cell", redraw_and_unregister)
            self._display_handle.update(self._figure)
            self._display_handle = None

        shell.events.register("post_run_cell", redraw_and_unregister)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(self._figure)  # otherwise pyplot displays a second copy

    def save(self, path: StrPath) -> None:
        """Write a GIF of up to about 100 frames, evenly spaced over the calls and ending with the last."""
        if self._latest_frame is None:
            raise InputError("no frames to save: pass this LiveCurve as the callback of `fit` first")
        check_suffix(path, "an animation", [".gif"])
        frames = [frame for frame in self._frames if frame is not self._latest_frame]
        first_image, *later_images = self._render_frames([*frames, self._latest_frame])
        durations = [1000 / self.fps] * len(later_images) + [_LAST_FRAME_DURATION_MS]
        with write_atomically(path) as temporary_path:
            first_image.save(
                temporary_path, "GIF", save_all=True, append_images=later_images, duration=durations, loop=0
            )

    def _render_frames(self, frames: list[_Frame]) -> list[Image.Image]:
        """Render `frames` by blitting: the background is drawn once, the line and the title per frame."""
        figure: Any = self._figure
        original_canvas = figure.canvas
        animated_artists = self._prediction_line, self.ax.title
        images = []
        canvas: Any = FigureCanvasAgg(figure)
        try:
            for artist in animated_artists:
                artist.set_animated(True)
            canvas.draw()
            background = canvas.copy_from_bbox(figure.bbox)
            for frame in frames:
                self._update_artists(frame)
                canvas.restore_region(background)
                for artist in animated_artists:
                    self.ax.draw_artist(artist)
                images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
        finally:
            for artist in animated_artists:
                artist.set_animated(False)
            figure.set_canvas(original_canvas)
        # With a shared palette, each GIF frame stores only the pixels that changed.
        palette = images[-1].quantize(64)
        return [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
