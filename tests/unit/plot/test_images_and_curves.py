"""Image grids, 3D scatter plots, and static and animated curves."""

import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from netlet import InputError, plot

X = np.linspace(-1, 1, 20)


def make_linear_model(slope):
    return SimpleNamespace(predict=lambda X: slope * X)


def test_matplotlib_is_imported_on_first_use_of_netlet_plot():
    script = """import netlet, sys
assert 'matplotlib' not in sys.modules
assert netlet.plot.images and 'matplotlib' in sys.modules and 'numba' not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("array_shape", "image_shape"),
    [((3, 4), None), ((3, 2, 2), None), ((3, 2, 2, 1), None), ((3, 4), (2, 2))],
)
def test_images_fills_grid_by_row_with_common_scale(array_shape, image_shape):
    ax = Figure().add_subplot()
    assert plot.images(np.arange(12).reshape(array_shape), image_shape, columns=2, labels="abc", ax=ax) is ax
    grid = ax.images[0].get_array()
    assert_allclose(grid.compressed() * 11, [0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 10, 11])
    assert [text.get_text() for text in ax.texts] == ["a", "b", "c"]


def test_images_supports_per_image_scaling_rgb_and_nan():
    grid = plot.images([[0, 1, 2, np.nan], [5, 5, 5, 5], [0, 0, 0, 9]], scale_each=True).images[0].get_array()
    assert sorted(grid.compressed()) == [0] * 8 + [0.5, 1, 1]
    rgba = plot.images(np.arange(24).reshape(2, 2, 2, 3)).images[0].get_array()
    assert_allclose(rgba[-1, -1], [21 / 23, 22 / 23, 1, 1])
    assert rgba[..., 3].sum() == 8


def test_curve_plots_predictions_and_includes_them_in_axis_limits():
    ax = plot.curve(make_linear_model(5), X, X, truth=np.sin)
    _, truth, fit = (line.get_xydata().T for line in ax.lines)
    assert_allclose([truth[1], fit[1]], [np.sin(fit[0]), 5 * fit[0]])
    assert ax.get_ylim()[1] >= 5


def test_classes_3d_circles_misclassified_rows():
    ax = plot.classes_3d(np.arange(12).reshape(4, 3), list("aabb"), list("abbb"))
    assert [text.get_text() for text in ax.get_legend().texts] == ["a", "b", "misclassified: 1 of 4"]
    assert_array_equal(ax.collections[-1].get_offsets(), [[3, 4]])
    plot.classes_3d(np.eye(3), [0, 1, 2], [0, 1, 2]).figure.canvas.draw()


def test_live_curve_gif_subsamples_frames_and_ends_with_last_step(tmp_path):
    live = plot.LiveCurve(X, X, ax=Figure((2, 2), dpi=50).add_subplot())
    for step in range(1, 251):
        live(make_linear_model(step / 250), step)
    live.save(tmp_path / "fit.gif")
    assert live.ax.get_title() == "Step 250"
    live.ax.figure.savefig(tmp_path / "last.png")
    with Image.open(tmp_path / "fit.gif") as gif, Image.open(tmp_path / "last.png") as last:
        assert gif.n_frames == 64
        first, expected = (np.array(image.convert("RGB"), float) for image in (gif, last))
        gif.seek(63)
        frames = first, np.array(gif.convert("RGB"))
    # The threshold of 8 intensity levels allows for palette quantization.
    first_mismatch, last_mismatch = (np.mean(abs(frame - expected) > 8) for frame in frames)
    assert last_mismatch < first_mismatch / 3


def test_live_curve_displays_once_in_notebook_and_updates_when_cell_ends(monkeypatch):
    shell, display = Mock(), Mock()
    live = plot.LiveCurve(X, X, fps=1e-6)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    for step in range(3):
        live(make_linear_model(step), step)
    assert (display.call_count, display.return_value.update.call_count) == (1, 0)
    shell.events.register.call_args.args[1]()
    display.return_value.update.assert_called_once_with(live.ax.figure)


def test_live_curve_opens_window_once_and_redraws_it():
    live = plot.LiveCurve(X, X)
    canvas = live.ax.figure.canvas
    canvas.required_interactive_framework, canvas.manager.show, canvas.flush_events = "tk", Mock(), Mock()
    for step in range(3):
        live._next_redraw_time = 0
        live(make_linear_model(step), step)
    assert (canvas.manager.show.call_count, canvas.flush_events.call_count) == (1, 3)


@pytest.mark.parametrize(
    ("draw_plot", "message"),
    [
        (lambda: plot.images(np.zeros((2, 5))), r"shape=\(height, width\)"),
        (lambda: plot.images(np.zeros((2, 4, 4, 2))), "1 or 3 channels"),
        (lambda: plot.images(np.zeros(4)), "stack of images"),
        (
            lambda: plot.images(np.zeros((2, 4)), labels="a"),
            "labels must have one value for each of 2 images",
        ),
        (lambda: plot.curve(make_linear_model(1), np.eye(2), [0, 1]), "one input"),
        (lambda: plot.curve(make_linear_model(np.ones(2)), X, X), "one output, got 2"),
        (lambda: plot.classes_3d(np.eye(3), np.eye(3)), r"y and predicted shape \(rows,\)"),
        (lambda: plot.classes_3d(np.eye(3), [0, 1, 2], ax=Figure().add_subplot()), "projection"),
        (lambda: plot.LiveCurve(X, X).save("never.gif"), "no frames to save"),
    ],
)
def test_invalid_arguments_raise_input_error(draw_plot, message):
    with pytest.raises(InputError, match=message):
        draw_plot()


def test_images_reads_pandas_labels_by_position():
    labels = pytest.importorskip("pandas").Series(["a", "b", "c"], index=[2, 0, 1])
    axes = plot.images(np.zeros((3, 4)), labels=labels)
    assert [text.get_text() for text in axes.texts] == ["a", "b", "c"]
