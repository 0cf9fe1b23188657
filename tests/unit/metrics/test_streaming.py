import io

import numpy as np
import pytest

from netlet.metrics import scores, streaming


def make_accumulator(task, y, outputs, chunk_count):
    accumulator = streaming.MetricAccumulator(io.BytesIO(), task, outputs.shape[1])
    for rows in np.array_split(np.arange(len(y)), chunk_count):
        accumulator.add(y[rows], outputs[rows])
    return accumulator


@pytest.mark.parametrize(("row_count", "std"), [(1, 1), (50, 0), (500, 1)])
def test_streamed_regression_scores_match_in_memory_scores(row_count, std):
    rng = np.random.default_rng(0)
    y = 1e6 + 0.1 + std * np.sort(rng.normal(size=row_count))
    outputs = (y + rng.normal(size=row_count))[:, None]
    accumulator = make_accumulator("regression", y, outputs, 7)
    for argument, baseline in [(np.array([1e6]),) * 2, (None, np.array([y.mean()]))]:
        assert accumulator.compute_regression_scores(argument) == pytest.approx(
            scores.compute_all_scores("regression", y, outputs, baseline, []), abs=1e-8
        )


@pytest.mark.parametrize(
    ("output_count", "class_count", "is_perfect"), [(2, 2, False), (4, 3, False), (3, 5, False), (3, 3, True)]
)
def test_streamed_classification_scores_match_in_memory_scores(
    output_count, class_count, is_perfect, monkeypatch
):
    monkeypatch.setattr(streaming, "MAX_RANKED_ROW_COUNT", 40)
    rng = np.random.default_rng(1)
    outputs = rng.dirichlet(np.ones(output_count), 400).round(1)  # with ties and zeros
    y = outputs.argmax(axis=1) if is_perfect else np.sort(rng.integers(class_count, size=400))
    baseline, names = rng.dirichlet(np.ones(output_count)), list("abcde"[: max(output_count, class_count)])
    actual = make_accumulator("classification", y, outputs, 7).compute_classification_scores(
        baseline, names, np.arange(len(names))
    )
    expected = scores.compute_all_scores("classification", y, outputs, baseline, names)
    assert list(actual) == list(expected)
    for name in ("classes", "confusion_matrix"):
        assert actual.pop(name) == expected.pop(name)
    assert actual == pytest.approx(expected, 1e-10)
