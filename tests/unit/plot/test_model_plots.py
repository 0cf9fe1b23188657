"""The plots of models and of their predictions contain the correct values."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import rc_context
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn import inspection, metrics
from sklearn.linear_model import LogisticRegression

from netlet import Conv2D, Dense, Flatten, Hopfield, InputError, Network, plot
from netlet.plot import style

SPECIAL_LABELS = ["$x^$", "_hidden", r"a\$b$"]  # Matplotlib treats `$` and a leading `_` specially
X = np.random.default_rng(0).normal(size=(300, 2))
y = (X[:, 0] + X[:, 1] ** 3 > 0).astype(int)


def get_texts(labels):
    return [label.get_text() for label in labels]


def get_confusion_counts(ax):
    """Return the counts displayed in a confusion matrix, by (row, column)."""
    return {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts}


def get_pixel_values(ax):
    """Return the pixels of an image grid in row-major order, without the padding."""
    return ax.images[0].get_array().compressed()


def test_loss_curve_aligns_shorter_validation_history_with_last_epoch():
    history = SimpleNamespace(loss=[50, 5, 1], validation_loss=[6, 2])
    ax = plot.loss_curve(SimpleNamespace(history=history))
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 50], [2, 5], [3, 1]], [[2, 6], [3, 2]]]
    assert ax.get_yscale() == "log"
    assert plot.loss_curve(SimpleNamespace(loss_curve_=[1, -9])).get_yscale() == "linear"


def test_learning_curve_plots_mean_over_seeds():
    ax = plot.learning_curve([10, 100, 1000], [[1, 2, 3], [3, 4, 7]])
    assert_allclose(ax.lines[0].get_xydata(), [[10, 2], [100, 3], [1000, 5]])


def test_network_edges_encode_sign_and_magnitude_of_largest_weights():
    net = Network([Dense(1, "tanh")], 3)
    net.set_weights([[[-4], [0.1], [2]], [0]])
    ax = plot.network(net, inputs="abc", most=2)
    edges = ax.collections[0]
    assert [to_hex(color).upper() for color in edges.get_colors()] == [style.BLUE, style.RED]
    assert_allclose(edges.get_linewidths(), [2.1, 4])
    assert [segment[0, 1] for segment in edges.get_segments()] == [-0.5, 0.5]
    assert get_texts(ax.texts) == ["a", "c", "y1"]
    assert get_texts(ax.get_xticklabels()) == ["input\n2 of 3", "output\n1"]


@pytest.mark.parametrize(
    "encode_output",
    [lambda codes: codes * 2 - 1, lambda codes: codes[:, None] - 0.5, lambda codes: np.c_[1 - codes, codes]],
    ids=["labels", "one_output", "one_hot"],
)
def test_decision_regions_have_color_of_predicted_class(encode_output):
    model = SimpleNamespace(predict=lambda X: encode_output((X[:, 1] > 0).astype(int)))
    ax = plot.decision_regions(model, [[0, -1], [1, 1]], [-1, 1])
    bottom, top = ax.images[0].get_array()[[0, -1], 0]
    assert ax.images[0].origin == "lower"
    assert [to_hex(bottom), to_hex(top)] == [to_hex(points.get_facecolor()) for points in ax.collections]


def test_confusion_counts_match_scikit_learn():
    y_true, y_predicted = np.random.default_rng(0).integers(4, size=(2, 200))
    expected = dict(np.ndenumerate(metrics.confusion_matrix(y_true, y_predicted)))
    assert get_confusion_counts(plot.confusion(y_true, y_predicted)) == expected


def test_confusion_keeps_most_misclassified_classes_and_merges_others():
    y_true = np.repeat(np.arange(100), 3)
    ax = plot.confusion(y_true, np.where(y_true == 70, 7, y_true), most=3)
    assert get_texts(ax.get_yticklabels()) == ["7", "70", "98 others"]
    assert get_confusion_counts(ax) == {(0, 0): 3, (1, 0): 3}


def test_calibration_has_wilson_intervals_and_bins_ties_together():
    y_true = np.repeat(["no", "yes", "no", "yes"], [90, 10, 30, 70])
    ax = plot.calibration(y_true, np.repeat([0.2, 0.9], 100))
    assert_allclose(ax.lines[1].get_xydata(), [[0.2, 0.1], [0.9, 0.7]])
    expected = binomtest(10, 100).proportion_ci(method="wilson")
    assert_allclose(ax.collections[0].get_segments()[0][:, 1], expected, atol=1e-4)
    multiclass_ax = plot.calibration([0, 1, 2, 2], np.tile([0.1, 0.3, 0.6], (4, 1)))
    assert_allclose(multiclass_ax.lines[1].get_xydata(), [[0.6, 0.5]])


def test_residuals_are_actual_minus_predicted():
    assert_array_equal(plot.residuals([5, 1], [[2], [4]]).lines[0].get_xydata(), [[2, 3], [4, -3]])


def test_importance_sorts_features_in_descending_order():
    ax = plot.importance({"a": 1, "b": 3, "c": 2}, most=2)
    assert (get_texts(ax.get_yticklabels()), [bar.get_width() for bar in ax.patches]) == (["b", "c"], [3, 2])
    assert ax.yaxis_inverted()


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_partial_dependence_matches_scikit_learn(frame_class):
    table = frame_class({"a": X[:, 0], "b": X[:, 1]})
    model = LogisticRegression().fit(table, y)
    grid, means = plot.partial_dependence(model, table, "b").lines[0].get_data()
    expected = inspection.partial_dependence(
        model, pd.DataFrame(X, columns=["a", "b"]), ["b"], custom_values={"b": grid}
    )
    assert_allclose(means, expected["average"][0])


def test_code_projects_latent_representation_on_two_principal_components():
    latent = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(5, 2)))[0].T
    points = plot.code(SimpleNamespace(transform=lambda X: X), latent).collections[0].get_offsets()
    assert_allclose(points.var(axis=0, ddof=1), np.linalg.eigvalsh(np.cov(X.T))[::-1])


def test_recall_shows_states_from_probe_to_pattern_with_decreasing_energy():
    pattern = np.sign(np.random.default_rng(0).normal(size=(4, 6)))
    probe = pattern * np.where(np.eye(4, 6), -1, 1)
    probe[3, 0] = np.nan
    ax = plot.recall(Hopfield().fit(pattern.reshape(1, -1)), probe)
    first, *_, last = (inset.images[0].get_array().filled(np.nan) for inset in ax.child_axes)
    assert_array_equal([first, last], [probe, pattern])
    assert (np.diff(ax.lines[0].get_ydata()) < 0).all()


def test_image_grids_contain_weights_backqueries_reconstructions_and_samples():
    net = Network([Dense(2, "sigmoid", bias=False)], 4)
    net.set_weights([[[0, 1], [1, 1], [0, 1], [0, 0]]])
    assert_allclose(get_pixel_values(plot.filters(net)), [0, 1, 1, 1, 0, 0, 1, 0])
    assert_allclose(get_pixel_values(plot.backqueries(net, columns=1))[:4], [0, 1, 0, 1], atol=1e-6)
    conv = Network([Conv2D(3, 2, "relu"), Flatten(), Dense(1, "identity")], (4, 4, 1))
    assert len(get_pixel_values(plot.filters(conv))) == 3 * 2 * 2
    model = SimpleNamespace(reconstruct=lambda X: 1 - X, sample=lambda n: np.eye(4)[:n])
    assert_allclose(get_pixel_values(plot.reconstructions(model, [np.eye(2)])), [1, 0, 0, 1, 0, 1, 1, 0])
    assert_allclose(get_pixel_values(plot.samples(model, 1)), [1, 0, 0, 0])


@pytest.mark.parametrize(
    "draw_plot",
    [
        lambda ax: plot.confusion(SPECIAL_LABELS, SPECIAL_LABELS, ax=ax),
        lambda ax: plot.importance(dict.fromkeys(SPECIAL_LABELS, 1), ax=ax),
        lambda ax: plot.loss_curve({name: [1] for name in SPECIAL_LABELS}, ax=ax),
        lambda ax: plot.network(Network([Dense(1, "tanh")], 3), inputs=SPECIAL_LABELS, ax=ax),
        lambda ax: plot.code(SimpleNamespace(transform=lambda X: X), X[:3], SPECIAL_LABELS, ax=ax),
    ],
)
def test_labels_with_special_characters_are_rendered_verbatim(draw_plot, tmp_path):
    ax = Figure().add_subplot()
    assert draw_plot(ax) is ax
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(tmp_path / "figure.svg")
    assert all(f">{name}</text>" in (tmp_path / "figure.svg").read_text("utf-8") for name in SPECIAL_LABELS)


@pytest.mark.parametrize(
    ("draw_plot", "message"),
    [
        (lambda: plot.loss_curve(object()), "no loss history"),
        (lambda: plot.learning_curve([1, 2], [[1], [2]]), r"\(seeds, sizes\)"),
        (lambda: plot.network(object()), "without weights"),
        (
            lambda: plot.network(Network([Dense(1, "tanh")], 3), inputs="ab"),
            "inputs must have one name for each of 3 units, got 2",
        ),
        (lambda: plot.decision_regions(None, np.eye(3), [0, 1, 2]), r"\(rows, 2\)"),
        (lambda: plot.confusion([1, 2], [1]), "one value per row"),
        (lambda: plot.calibration([0, 1], np.eye(2, 3)), "2 classes"),
        (lambda: plot.partial_dependence(None, X, 2), "no column 2"),
        (lambda: plot.recall(Hopfield().fit(np.eye(4)), np.eye(4)), "probe must be one pattern of 4 values"),
    ],
)
def test_invalid_arguments_raise_input_error(draw_plot, message):
    with pytest.raises(InputError, match=message):
        draw_plot()
