"""Detection of the rows that must share a fold: specified groups, repeated identifiers, and duplicates."""

import re
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netlet.data.encoding.column_filter import IDENTIFIER_REASON, exclude_identifiers
from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.profiling import DatasetProfile
from netlet.model_selection.components import find_roots, join_components
from netlet.model_selection.duplicates import find_duplicates, hash_rows
from netlet.model_selection.folds import MIN_FOLD_COUNT, compute_period_edges
from netlet.model_selection.identifiers import (
    HEAD_ROW_COUNT,
    drop_placeholder,
    find_repeated_identifiers,
    normalize_identifiers,
)
from netlet.model_selection.near_duplicates import NearDuplicates, find_near_duplicates
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message, suppress_messages
from netlet.utils.option_names import format_option
from netlet.utils.typing import Array, BoolArray, FloatArray, IndexArray

MAX_GROUP_FRACTION = 0.1  # of the rows; two groupings are not merged if they would chain beyond it
MAX_TIME_OVERLAP = 0.02  # of the latest rows, that may share a group with earlier rows under a split by time
TIME_NAME = re.compile(r"(?i)time|date|epoch|(^|_)(ts|at)$")


@dataclass
class Grouping:
    """An encoded table, and the groups of rows that are not independent of each other."""

    encoder: Encoder
    X: Matrix
    # Group codes from 0, merged with the specified groups; None if no group was detected.
    labels: IndexArray | None = None
    identifier_values: list[pl.Series] = field(default_factory=list)  # of the identifiers in `labels`
    row_hashes: NDArray[np.uint64] | None = None  # if exact duplicates are in `labels`
    near_duplicates: NearDuplicates | None = None  # if they are in `labels`

    @property
    def identifiers(self) -> tuple[str, ...]:
        """The columns that are excluded as identifiers, whether or not their values repeat."""
        return tuple(
            name for name, reason in self.encoder.dropped_columns.items() if reason == IDENTIFIER_REASON
        )

    def restore_rare_values(self, frame: pl.DataFrame, X: Matrix) -> Matrix:
        """Return `X` with a distinguishing hash in place of the NaN that encodes every rare category."""
        features = [
            j for j, count in enumerate(self.encoder.cardinalities) if count and np.isnan(X[:, j]).any()
        ]
        X = X.copy() if features else X
        for feature in features:
            rows = np.flatnonzero(np.isnan(X[:, feature]))
            hashes = frame[self.encoder.source_columns[feature]][rows].cast(pl.String).hash().to_numpy()
            X[rows, feature] = -1.0 - hashes % 2**23  # exact in float32, and distinct from every code
        return X

    def match_rows(self, frame: pl.DataFrame, X: Matrix, y: Array) -> IndexArray:
        """Return, for further rows of a streamed table, a row of `self.X` in the same group, or -1.

        `X` is a result of `restore_rare_values`.
        """
        matches = np.full(len(X), -1) if self.near_duplicates is None else self.near_duplicates.match_rows(X)
        keys = [
            (indexed_keys, normalize_identifiers(frame[indexed_keys.name]))
            for indexed_keys in self.identifier_values
        ]
        if self.row_hashes is not None:
            keys.append((pl.Series(self.row_hashes), pl.Series(hash_rows(X, y))))
        for indexed_keys, queries in reversed(keys):
            matches = np.where(
                (key_matches := find_first_rows(indexed_keys, queries)) < 0, matches, key_matches
            )
        return matches


def encode_and_group(
    frame: pl.DataFrame,
    y: Array,
    use: Collection[str],
    seed: int,
    groups: IndexArray | None = None,
    times: FloatArray | None = None,
    profile: DatasetProfile | None = None,
) -> Grouping:
    """Encode `frame` without its identifiers, and detect the groups that a held-out score must not split.

    `y` holds integer class codes or float targets. With a `profile`, the rows are the head of its sample.
    """
    start, fraction = 0, 1.0
    if profile:  # its leading rows are oversampled, not random
        start = profile.oversampled_count
        fraction = (len(y) - start) / (profile.row_count - profile.null_counts[profile.target])
    identifiers = find_repeated_identifiers(frame[start:], y[start:], use, fraction)
    if profile:
        encoder = profile.fit_encoder(frame.columns, use, identifiers)
    else:
        encoder = Encoder.fit(frame, use, exclude_identifiers(identifiers), target=pl.Series(y))
    with suppress_messages() if profile else nullcontext():
        X = encoder.encode(frame)
    grouping = Grouping(encoder, X)
    X = grouping.restore_rare_values(frame, X)
    merger = _GroupMerger(len(y), groups, times, fraction)

    for name in filter(encoder.dropped_columns.__contains__, identifiers):
        values = drop_placeholder(normalize_identifiers(frame[name]))
        if merger.add_groups(find_first_rows(values, values)):
            grouping.identifier_values.append(values)
    if names := [repr(values.name) for values in grouping.identifier_values]:
        log_message(
            f"rows that share an identifier in {format_truncated_list(names, max_length=160)} "
            "are held out together; "
            f"to keep such a column as an input, name it in {format_option('use')}"
        )

    total = f"{len(y):,} sampled rows" if fraction < 1 else f"{len(y):,} rows"
    duplicate_codes = find_duplicates(X, y, seed, fraction)
    if duplicate_codes is not None and merger.add_groups(find_roots(duplicate_codes)):
        grouping.row_hashes = hash_rows(X, y)
        count = len(y) - duplicate_codes.max() - 1
        log_message(f"{count:,} of {total} are duplicates, and are held out with their originals")

    is_categorical, is_sequence = np.array(encoder.cardinalities) > 0, _find_sequence_features(frame, encoder)
    near_duplicates = find_near_duplicates(X, y, is_categorical, is_sequence, seed, fraction)
    if near_duplicates is not None and merger.add_groups(near_duplicates.roots):
        grouping.near_duplicates = near_duplicates
        count = np.count_nonzero(near_duplicates.roots != np.arange(len(y)))
        log_message(f"{count:,} of {total} are near-duplicates, and are held out with their originals")
    grouping.labels = merger.get_labels()
    return grouping


def find_first_rows(indexed_keys: pl.Series, queries: pl.Series) -> IndexArray:
    """Return each query's first index in `indexed_keys`, or -1. Null matches nothing."""
    rows = indexed_keys.to_frame("key").with_row_index().unique("key", keep="first")
    matches = (
        queries.cast(indexed_keys.dtype, strict=False)
        .to_frame("key")
        .join(rows, "key", "left", maintain_order="left")
    )
    return matches["index"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)


def _find_sequence_features(frame: pl.DataFrame, encoder: Encoder) -> BoolArray:
    """Return which features come from a timestamp or a row number."""

    def is_sequence(name: str) -> bool:
        head = frame[name].head(HEAD_ROW_COUNT)
        if not head.dtype.is_numeric() or TIME_NAME.search(name):
            return True
        values = head.cast(pl.Float64).to_numpy()
        return bool((values == np.floor(values)).all()) and head.n_unique() >= 0.95 * len(head)

    sequences = {
        name
        for name, column_type in encoder.column_types.items()
        if column_type in ("number", "date") and is_sequence(name)
    }
    return np.array([name in sequences for name in encoder.source_columns])


class _GroupMerger:
    """The connected components of several groupings of the same rows."""

    def __init__(
        self, row_count: int, groups: IndexArray | None, times: FloatArray | None, sampling_fraction: float
    ) -> None:
        self.rows, self.sampling_fraction = np.arange(row_count), sampling_fraction
        self.roots = self.rows if groups is None else find_roots(groups)
        self.is_last_period = (
            None
            if times is None or groups is not None
            else times >= compute_period_edges(times, MIN_FOLD_COUNT)[-1]
        )
        self.has_detected_groups = False

    def add_groups(self, roots: IndexArray) -> bool:
        """Join each row to its row in `roots`, unless that is -1. Return whether this was accepted."""
        roots = np.where(roots < 0, self.rows, roots)
        if np.array_equal(roots, self.rows):
            return False
        if self.is_last_period is not None:
            overlap = np.isin(roots[self.is_last_period], roots[~self.is_last_period]).mean()
            if overlap <= MAX_TIME_OVERLAP * self.sampling_fraction:
                return False  # the split by time already separates these groups
        merged = join_components(self.roots, self.rows, roots)
        largest_input = max(int(np.bincount(labels).max()) for labels in (self.roots, roots))
        size_limit = max(MAX_GROUP_FRACTION * len(roots), largest_input)
        if np.bincount(merged).max() > min(size_limit, len(roots) - 1):
            return False
        self.roots, self.has_detected_groups = merged, True
        return True

    def get_labels(self) -> IndexArray | None:
        return np.unique(self.roots, return_inverse=True)[1] if self.has_detected_groups else None
