"""Permutation importance of a table's columns, for any prediction function.

`sources` names the column of each feature. The features of one column, such as a date, are permuted together.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from netlet.errors import InputError
from netlet.metrics.scores import compute_loss
from netlet.utils.typing import Array, Task

MAX_ROW_COUNT = 10_000
BLOCK_COUNT = 128  # blocks of columns in each round of `find_influential_columns`


def compute_permutation_importance(
    predict: Callable[[Array], Array],
    task: Task,
    X: Array,
    y: Array,
    sources: Sequence[str | None],
    repeat_count: int,
    seed: int,
) -> dict[str, float]:
    """Return the mean increase in loss when each column is permuted, in descending order.

    Features whose source is None are skipped.
    """
    if repeat_count < 1 or len(y) < 2:
        raise InputError(
            "importance needs at least one repeat, and two rows with a known target, "
            f"got repeats={repeat_count} and {len(y)} row(s)"
        )
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(y), min(len(y), MAX_ROW_COUNT), replace=False)
    X, y = X[rows], y[rows]
    permutations = [rng.permutation(len(y)) for _ in range(repeat_count)]
    reference_loss, importances = compute_loss(task, y, predict(X)), {}
    for name, features in _group_features(sources).items():
        original, losses = X[:, features], []
        for permutation in permutations:
            X[:, features] = original[permutation]
            losses.append(compute_loss(task, y, predict(X)))
        X[:, features] = original
        importances[name] = sum(losses) / repeat_count - reference_loss
    return dict(sorted(importances.items(), key=lambda item: -item[1]))


def find_influential_columns(
    predict: Callable[[Array], Array], X: Array, sources: Sequence[str], max_count: int
) -> set[str]:
    """Return the `max_count` columns whose permutation changes the predictions most.

    The rows of `X` must be in random order. This needs far fewer rows than an increase in loss, which
    includes the noise of the target. Columns are permuted in blocks, and the most influential blocks are
    split again, so `max_count` must be well below `BLOCK_COUNT / 2`.
    """
    column_features = _group_features(sources)
    reference_outputs, shifted_X, X = predict(X), np.roll(X, 1, axis=0), X.copy()

    def compute_output_change(block: list[str]) -> float:
        features = [feature for name in block for feature in column_features[name]]
        original = X[:, features]
        X[:, features] = shifted_X[:, features]
        change = np.square(predict(X) - reference_outputs).sum()
        X[:, features] = original
        return float(change)

    names = list(column_features)
    while len(names) > max_count:
        blocks = [names[start::BLOCK_COUNT] for start in range(min(BLOCK_COUNT, len(names)))]
        names = [name for block in sorted(blocks, key=compute_output_change)[-max_count:] for name in block]
    return set(names)


def _group_features(sources: Sequence[str | None]) -> dict[str, list[int]]:
    """Return the feature indices of each column."""
    column_features = defaultdict(list)
    for feature, name in enumerate(sources):
        if name is not None:
            column_features[name].append(feature)
    return column_features
