"""A table with a target column: the input of all supervised training on tables."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from netlet.data.encoding.column_filter import exclude_identifiers
from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.encoding.target import Target, report_missing_targets
from netlet.data.frame_conversion import count_missing_values
from netlet.data.profiling import DatasetProfile
from netlet.data.reading import TableLocale, infer_series
from netlet.errors import InputError
from netlet.metrics.scores import Scores, compute_baseline_prediction, compute_summary_scores, get_task
from netlet.model_selection.folds import Folds, make_folds
from netlet.model_selection.grouping import Grouping, encode_and_group
from netlet.model_selection.split_keys import compute_group_codes, compute_timestamps
from netlet.model_selection.target_outliers import exclude_target_outliers
from netlet.training.sample_weights import check_weights
from netlet.utils.log import suppress_messages
from netlet.utils.typing import Array, BoolArray, FloatArray, IndexArray, Task

MIN_ROW_COUNT = 4


@dataclass(frozen=True)
class TabularDataset:
    """The input columns and the target of a table, with all that determines how its rows are split.

    For a table that is larger than memory, the rows are the sample of `profile`, and `iter_chunks` reads the
    whole table. Call `drop_unusable_rows` before any method that needs `y`.
    """

    frame: pl.DataFrame  # the input columns
    target: Target
    target_values: pl.Series
    forced_columns: tuple[str, ...] = ()  # used even if they look like identifiers or free text
    groups: pl.Series | None = None
    time: pl.Series | None = None
    locale: TableLocale = field(default_factory=TableLocale)  # the table's number and date formats
    sample_weight: Array | None = None
    profile: DatasetProfile | None = None
    iter_chunks: Callable[[], Iterable[TabularDataset]] = tuple
    keep_outliers: bool = False  # whether to train on extreme regression targets too

    # The methods set the remaining fields.
    identifiers: tuple[str, ...] = ()  # columns of `frame` that are not inputs
    detected_groups: IndexArray | None = None  # codes from 0, merged with `groups`
    excluded_count: int = 0  # rows of the whole table that have an extreme target
    subset_indices: IndexArray | None = None  # see `row_indices`

    def __len__(self) -> int:
        return len(self.target_values)

    @property
    def task(self) -> Task:
        return get_task(len(self.target.classes))

    @cached_property
    def y(self) -> Array:
        """The class indices, or the regression targets."""
        return self._encoded_target.astype(np.intp if self.target.classes else np.float64)

    @cached_property
    def _encoded_target(self) -> FloatArray:
        return self.target.encode(self.target_values)[0]

    @property
    def row_indices(self) -> IndexArray:
        """Each row's index in the original dataset, before any call of `take_rows`."""
        return np.arange(len(self)) if self.subset_indices is None else self.subset_indices

    @property
    def missing_counts(self) -> Mapping[str, int]:
        """The number of missing values in each column of the whole table."""
        return self.profile.null_counts if self.profile else count_missing_values(self.frame)

    @property
    def baseline(self) -> FloatArray:
        """The best constant output for these rows."""
        return compute_baseline_prediction(self.y, len(self.target.classes), self.sample_weight)

    @cached_property
    def group_codes(self) -> IndexArray | None:
        """Each row's group, counted from 0, whether it was specified or detected."""
        if self.detected_groups is None and self.groups is not None:
            return compute_group_codes(self.groups)
        return self.detected_groups

    def compute_timestamps(self, table_indices: IndexArray | None = None) -> FloatArray | None:
        """Return `time` as numbers. `table_indices` gives the row numbers for error messages."""
        return None if self.time is None else compute_timestamps(self.time, table_indices)

    def take_rows(self, rows: IndexArray) -> Self:
        """Return the subset with the indices `rows`."""
        detected_groups = self.detected_groups
        if detected_groups is not None:
            detected_groups = np.unique(detected_groups[rows], return_inverse=True)[1]
        return replace(
            self,
            frame=self.frame[rows],
            target_values=self.target_values[rows],
            groups=None if self.groups is None else self.groups[rows],
            time=None if self.time is None else self.time[rows],
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            detected_groups=detected_groups,
            subset_indices=self.row_indices[rows],
        )

    def drop_unusable_rows(self) -> Self:
        """Validate the dataset, and drop the rows with a missing or extreme target, or a weight of 0."""
        y = self._encoded_target
        row_vectors = {"groups": self.groups, "time": self.time, "sample_weight": self.sample_weight}
        for name, values in row_vectors.items():
            if values is not None and values.shape != y.shape:
                raise InputError(
                    f"{name} needs one value for each of {len(y):,} rows, got the shape {values.shape}"
                )
        is_usable = find_labeled_rows(y, self.frame.height)
        dataset = self
        if self.sample_weight is not None:
            weights = check_weights(self.sample_weight, "sample_weight")
            is_usable &= weights > 0
            dataset = replace(dataset, sample_weight=weights)
        excluded_count = 0
        if not self.keep_outliers:
            excluded_count = exclude_target_outliers(self.frame, self.target, y, is_usable)
        check_row_count(np.count_nonzero(is_usable))
        if self.time is not None:  # the date format is inferred from all rows, and applies to every subset
            dataset = replace(dataset, time=infer_series(self.time))
        if not is_usable.all():
            dataset = replace(dataset.take_rows(np.flatnonzero(is_usable)), excluded_count=excluded_count)
        dataset.compute_timestamps(dataset.row_indices)  # raises with the original row number
        return dataset

    def encode_and_group(self, seed: int, table_indices: IndexArray | None = None) -> tuple[Self, Grouping]:
        """Fit the encoder and detect groups. Return the dataset with those groups, and the encoded rows.

        With `table_indices`, the rows' indices in the streamed table, the encoder is fitted to `profile`.
        """
        profile = None if table_indices is None else self.profile
        timestamps = self.compute_timestamps(table_indices)
        grouping = encode_and_group(
            self.frame, self.y, self.forced_columns, seed, self.group_codes, timestamps, profile
        )
        grouping.encoder = replace(grouping.encoder, locale=self.locale)
        return replace(self, identifiers=grouping.identifiers, detected_groups=grouping.labels), grouping

    def detect_groups(self, seed: int) -> Self:
        """Return the dataset with `identifiers` and `detected_groups` set. Its subsets inherit them."""
        return self.encode_and_group(seed)[0]

    def fit_encoder(self) -> tuple[Encoder, Matrix]:
        """Return an encoder that is fitted to these rows only, and the encoded rows.

        Call `detect_groups` first, on these rows or a superset: it has logged the encoder's messages.
        """
        column_filter = exclude_identifiers(self.identifiers)
        with suppress_messages():
            encoder = Encoder.fit(self.frame, self.forced_columns, column_filter, target=pl.Series(self.y))
            return replace(encoder, locale=self.locale), encoder.encode(self.frame)

    def make_folds(self, count: int, seed: int) -> Folds:
        """Return up to `count` folds: stratified, of whole groups, or of periods of time."""
        timestamps = self.compute_timestamps()
        return make_folds(self.y, count, seed, self.group_codes, timestamps, stratify=self.groups is None)

    def make_splits(self, count: int, seed: int) -> list[tuple[Self, Self]]:
        """Return up to `count` pairs of training and holdout rows. With `time`, the latest rows are held out.

        Call `detect_groups` first, so that duplicates and the rows of one identifier stay in one split.
        """
        folds = self.make_folds(count if self.time is None else 1, seed)
        is_training = folds.build_training_mask(len(self)).T
        return [
            (self.take_rows(np.flatnonzero(mask)), self.take_rows(holdout_rows))
            for mask, holdout_rows in zip(is_training, folds.holdout_indices, strict=True)
        ]

    def compute_scores(self, outputs: Array, baseline: Array) -> Scores:
        """Return the summary scores of a model's `outputs` for these rows."""
        scores = compute_summary_scores(
            self.task, self.y, outputs, baseline, self.sample_weight, self.group_codes
        )
        return self.add_excluded_count(scores)

    def add_excluded_count(self, scores: Scores) -> Scores:
        """Return `scores`, with the key `excluded_rows` if rows with an extreme target were dropped."""
        return scores | {"excluded_rows": self.excluded_count} if self.excluded_count else scores


def find_labeled_rows(y: FloatArray, row_count: int) -> BoolArray:
    """Return a mask of the rows whose encoded target is not NaN, and log the number of the others."""
    if len(y) != row_count:
        raise InputError(f"the table has {row_count:,} rows, and the target has {len(y):,}")
    is_labeled = ~np.isnan(y)
    report_missing_targets(int(np.count_nonzero(is_labeled)), row_count)
    return is_labeled


def check_row_count(row_count: int | np.integer) -> None:
    if row_count < MIN_ROW_COUNT:
        raise InputError(
            f"training needs at least {MIN_ROW_COUNT} rows with a target, and has {row_count} sample(s)"
        )
