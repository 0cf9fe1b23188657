import numpy as np
import pytest
from sklearn import metrics

from netlet.metrics.classification import compute_class_scores
from netlet.metrics.scores import compute_baseline_prediction, compute_summary_scores

rng = np.random.default_rng(0)
P = rng.multinomial(8, [0.5, 0.3, 0.2], 600) / 11 + 1 / 11  # coarse, so that scores tie
LABELS = np.array([rng.choice(3, p=p) for p in P])
TARGETS = rng.normal(5, 2, 600)
PREDICTIONS = (TARGETS + rng.normal(size=600))[:, None]
CASES = [
    ("accuracy", LABELS, P, lambda y, p, **w: metrics.accuracy_score(y, p.argmax(1), **w)),
    ("balanced_accuracy", LABELS, P, lambda y, p, **w: metrics.balanced_accuracy_score(y, p.argmax(1), **w)),
    ("log_loss", LABELS, P, metrics.log_loss),
    ("rmse", TARGETS, PREDICTIONS, metrics.root_mean_squared_error),
    ("mae", TARGETS, PREDICTIONS, metrics.mean_absolute_error),
    ("r2", TARGETS, PREDICTIONS, metrics.r2_score),
]
TASKS = {name: "classification" if y is LABELS else "regression" for name, y, *_ in CASES}


@pytest.mark.parametrize("weights", [None, rng.exponential(size=600)])
@pytest.mark.parametrize(("name", "y", "outputs", "oracle"), CASES)
def test_scores_and_baselines_match_scikit_learn(name, y, outputs, oracle, weights):
    baseline = compute_baseline_prediction(y, 3 if y is LABELS else 0, weights)
    scores = compute_summary_scores(TASKS[name], y, outputs, baseline, weights)
    assert scores[name] == pytest.approx(oracle(y, outputs, sample_weight=weights))
    expected_baseline = oracle(y, np.tile(baseline, (600, 1)), sample_weight=weights)
    assert scores[f"baseline_{name}"] == pytest.approx(expected_baseline)


@pytest.mark.parametrize(("name", "y", "outputs"), [case[:3] for case in CASES])
def test_margins_match_bootstrap(name, y, outputs):
    resamples = np.random.default_rng(1).integers(600, size=(300, 600))
    standard_error = np.std(
        [compute_summary_scores(TASKS[name], y[rows], outputs[rows], outputs[0])[name] for rows in resamples]
    )
    assert compute_summary_scores(TASKS[name], y, outputs, outputs[0])[f"{name}_margin"] == pytest.approx(
        1.96 * standard_error, rel=0.15
    )


def test_duplicates_within_group_do_not_narrow_margin():
    rows = np.arange(600).repeat(4)
    ungrouped, grouped = (
        compute_summary_scores("classification", LABELS, P, P[0]),
        compute_summary_scores("classification", LABELS[rows], P[rows], P[0], groups=rows),
    )
    assert grouped["accuracy_margin"] == pytest.approx(ungrouped["accuracy_margin"], rel=0.01)


def test_margins_for_perfect_accuracy_and_single_row():
    assert (
        compute_summary_scores("classification", LABELS, np.eye(3)[LABELS], P[0])["accuracy_margin"]
        == 3 / 600
    )
    scores = compute_summary_scores("regression", np.array([0.1]), np.array([[2.1]]), np.zeros(1))
    assert (scores["rmse"], scores["rmse_margin"], scores["r2"]) == (2, None, None)


def test_margin_of_perfect_balanced_accuracy_depends_on_rarest_class():
    y = np.repeat([0, 1], [95, 5])
    assert compute_summary_scores("classification", y, np.eye(2)[y], np.full(2, 0.5))[
        "balanced_accuracy_margin"
    ] == pytest.approx(3 / 5 / 2)


def test_class_details_match_scikit_learn():
    details = compute_class_scores(LABELS, P, ["a", "b", "c"])
    precision, recall, _, rows = metrics.precision_recall_fscore_support(LABELS, P.argmax(1))
    assert details["roc_auc"] == pytest.approx(metrics.roc_auc_score(LABELS, P, multi_class="ovr"))
    assert details["confusion_matrix"] == metrics.confusion_matrix(LABELS, P.argmax(1)).tolist()
    assert details["classes"]["b"] == {"rows": rows[1], "precision": precision[1], "recall": recall[1]}
