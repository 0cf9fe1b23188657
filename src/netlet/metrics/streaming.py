"""The scores of `compute_all_scores` for any number of rows, in bounded memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from netlet.metrics.classification import (
    compute_log_losses,
    count_concordant_pairs,
    derive_class_scores,
    estimate_accuracies,
)
from netlet.metrics.confidence import Estimate, Scores, build_scores
from netlet.metrics.regression import derive_regression_metrics
from netlet.utils.typing import Array, Task

MAX_RANKED_ROW_COUNT = 2**21  # positive rows that are sorted at a time, for the ROC AUC

type RowFunction = Callable[[Array, Array], Array]  # of the targets and the predictions of a chunk


class MetricAccumulator:
    """Store chunks of targets and outputs in an empty temporary `file`, and score them in several passes.

    A chunk is stored by column, as float64: the targets, the outputs and, for classification, the index of
    the most probable class.
    """

    def __init__(self, file: IO[bytes], task: Task, output_count: int) -> None:
        self.file, self.task, self.output_count = file, task, output_count
        self.chunk_sizes: list[int] = []

    @property
    def row_count(self) -> int:
        return sum(self.chunk_sizes)

    def add(self, y: Array, outputs: Array) -> None:
        """Append a chunk. A class that is absent from training has an index of at least `output_count`."""
        if len(y):
            columns = [y, *outputs.T]
            if self.task == "classification":
                columns.append(outputs.argmax(axis=1))
            self.file.write(np.array(columns, np.float64).data)
            self.chunk_sizes.append(len(y))

    def _iter_columns(self, first_column: int, column_count: int) -> Iterator[tuple[Array, Array]]:
        """Yield each chunk's targets, and some of its outputs with shape (column_count, chunk_size)."""
        offset, stored_column_count = 0, 1 + self.output_count + (self.task == "classification")
        for size in self.chunk_sizes:
            y = self._read_values(offset, size)
            columns = self._read_values(offset + (1 + first_column) * size, column_count * size)
            yield y, columns.reshape(column_count, size)
            offset += stored_column_count * size

    def _iter_column(self, index: int) -> Iterator[tuple[Array, Array]]:
        """Yield each chunk's targets and one output. Index `output_count` is the most probable class."""
        return ((y, columns[0]) for y, columns in self._iter_columns(index, 1))

    def _read_values(self, offset: int, count: int) -> Array:
        self.file.seek(8 * offset)
        return np.frombuffer(self.file.read(8 * count), np.float64)

    def compute_regression_scores(self, baseline: Array | None) -> Scores:
        """Return all regression scores. `baseline` defaults to the mean of the stored targets."""

        def compute_mean(function: RowFunction) -> float:
            return float(sum(function(*chunk).sum() for chunk in self._iter_column(0)) / self.row_count)

        origin = self._read_values(0, 1)[0]  # subtracting it makes the variance of a constant exactly 0
        shifted_mean = compute_mean(lambda y, _: y - origin)
        variance = compute_mean(lambda y, _: (y - origin - shifted_mean) ** 2)
        baseline_prediction = origin + shifted_mean if baseline is None else baseline[0]

        def compute_values_and_variances(compute_errors: RowFunction) -> dict[str, tuple[float, float]]:
            mse = compute_mean(lambda *chunk: compute_errors(*chunk) ** 2)
            mae = compute_mean(lambda *chunk: np.abs(compute_errors(*chunk)))
            variances: dict[str, float] = defaultdict(float)
            for y, predictions in self._iter_column(0):
                errors = compute_errors(y, predictions)
                estimates = derive_regression_metrics(
                    Estimate(mse, errors**2 - mse),
                    Estimate(mae, np.abs(errors) - mae),
                    Estimate(variance, (y - origin - shifted_mean) ** 2 - variance),
                )
                for name, estimate in estimates.items():
                    variances[name] += np.square(estimate.influence / self.row_count).sum()
            return {name: (estimate.value, variances[name]) for name, estimate in estimates.items()}

        model_metrics = compute_values_and_variances(lambda y, predictions: predictions - y)
        baseline_metrics = compute_values_and_variances(lambda y, _: baseline_prediction - y)
        baseline_values = {name: value for name, (value, _) in baseline_metrics.items()}
        return build_scores(model_metrics, baseline_values, self.row_count)

    def compute_classification_scores(
        self, baseline: Array | None, class_names: list[str], class_order: Array
    ) -> Scores:
        """Return all classification scores. `baseline` defaults to the frequencies of the stored classes.

        `class_names` is ordered by class index, and `class_order` lists the indices in the result's order.
        """
        class_count, row_count, output_count = len(class_names), self.row_count, self.output_count
        confusion = np.zeros((class_count, class_count), np.int64)
        for y, predictions in self._iter_column(output_count):
            np.add.at(confusion, (y.astype(np.intp), predictions.astype(np.intp)), 1)
        counts = confusion.sum(axis=1)

        log_loss = RunningMoments()
        for y, probabilities in self._iter_columns(0, output_count):
            indices = np.minimum(y, output_count - 1).astype(np.intp)
            log_loss.add(compute_log_losses(probabilities[indices, np.arange(len(y))] * (indices == y)))
        model_metrics = _compute_accuracies(confusion.diagonal(), counts)
        model_metrics["log_loss"] = log_loss.mean, log_loss.variance / row_count

        baseline_probabilities = np.zeros(class_count)
        baseline_probabilities[:output_count] = (
            (counts / row_count)[:output_count] if baseline is None else baseline
        )
        is_baseline_class = np.arange(class_count) == baseline_probabilities.argmax()
        baseline_accuracies = _compute_accuracies(counts * is_baseline_class, counts)
        baseline_values = {name: value for name, (value, _) in baseline_accuracies.items()}
        baseline_values["log_loss"] = float(counts @ compute_log_losses(baseline_probabilities) / row_count)

        aucs = [
            self._count_concordant_pairs(index) / (count * (row_count - count))
            if index < output_count
            else 0.5  # all rows tie at probability 0
            for index, count in enumerate(counts)
            if 0 < count < row_count
        ]
        scores = build_scores(model_metrics, baseline_values, row_count, class_counts=counts[counts > 0])
        ordered_names = [class_names[index] for index in class_order]
        return scores | derive_class_scores(confusion[np.ix_(class_order, class_order)], aucs, ordered_names)

    def _count_concordant_pairs(self, class_index: int) -> float:
        """Return the Mann-Whitney U of one class against the rest."""
        pair_count, buffered = 0.0, []
        for chunk_number, (y, probabilities) in enumerate(self._iter_column(class_index), 1):
            buffered.append(probabilities[y == class_index])
            if chunk_number == len(self.chunk_sizes) or sum(map(len, buffered)) >= MAX_RANKED_ROW_COUNT:
                positives, buffered = np.concatenate(buffered), []
                positives.sort()
                pair_count += sum(
                    count_concordant_pairs(positives, np.sort(other_probabilities[other_y != class_index]))
                    for other_y, other_probabilities in self._iter_column(class_index)
                )
        return pair_count


def _compute_accuracies(correct_counts: Array, class_counts: Array) -> dict[str, tuple[float, float]]:
    """Return the value and the variance of both accuracies, from the row counts of each class.

    The correct predictions of a class are equivalent to one weighted row, and so are the incorrect ones.
    """
    class_count, row_count = len(class_counts), class_counts.sum()
    weights = np.concatenate([correct_counts, class_counts - correct_counts]) / row_count
    indices = np.flatnonzero(weights)
    estimates = estimate_accuracies(indices % class_count, indices < class_count, weights[indices])
    return {
        name: (estimate.value, weights[indices] @ estimate.influence**2 / row_count)
        for name, estimate in estimates.items()
    }


class RunningMoments:
    """The mean and the variance of values that arrive in chunks (Chan, Golub and LeVeque, 1979)."""

    def __init__(self) -> None:
        self.count, self.mean, self.variance = 0, 0.0, 0.0

    def add(self, values: Array) -> None:
        self.count += len(values)
        fraction, delta = len(values) / self.count, float(values.mean(dtype=float)) - self.mean
        self.variance += fraction * (
            float(values.var(dtype=float)) - self.variance + (1 - fraction) * delta**2
        )
        self.mean += fraction * delta
