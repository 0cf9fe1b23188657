"""Read a table that has a target column, in memory or as a stream of chunks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from netlet.data.encoding.one_hot import MAX_ONE_HOT_CATEGORIES
from netlet.data.encoding.target import MAX_CLASSES, MAX_INFERRED_CLASSES, Target, detect_classification
from netlet.data.profiling import DatasetProfile
from netlet.data.reading import Pieces, find_column, match_columns
from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.memory import format_size
from netlet.utils.option_names import format_option
from netlet.utils.typing import Task
from netlet.workflows.chunked_input import retry_on_schema_change
from netlet.workflows.options import TrainOptions
from netlet.workflows.results import TaskSummary

if TYPE_CHECKING:
    from netlet.model_selection.dataset import TabularDataset

MIN_CHUNK_BYTES, MAX_CHUNK_BYTES = 2**22, 2**27
ROW_OVERHEAD_BYTES = 200  # for the folds, target and predictions of a row
VALUES_PER_CLASS = 4  # in units of float32: an out-of-fold probability in float64, and a copy for scoring


class MemoryBudget(NamedTuple):
    """The memory that training may use for rows."""

    limit_bytes: int
    one_hot: bool = False  # the model one-hot encodes its categories

    @property
    def chunk_bytes(self) -> int:
        return min(max(self.limit_bytes // 4, MIN_CHUNK_BYTES), MAX_CHUNK_BYTES)

    @property
    def sample_bytes(self) -> int:
        return self.limit_bytes // 16

    def is_exceeded_by(self, frame: pl.DataFrame, target_values: pl.Series, task: Task | None) -> bool:
        """Return whether in-memory training on `frame` is estimated to exceed the limit."""
        values_per_row, distinct_count = frame.width, target_values.approx_n_unique()
        if self.one_hot:  # the expanded matrix, and a copy for each of two fits
            counts = frame.select(
                pl.col(pl.String).approx_n_unique().clip(upper_bound=MAX_ONE_HOT_CATEGORIES)
            )
            values_per_row = 3 * (values_per_row + sum(series.item() for series in counts))
        if isinstance(distinct_count, int) and (
            task == "classification"
            or target_values.dtype == pl.String
            or distinct_count <= MAX_INFERRED_CLASSES
        ):
            values_per_row += VALUES_PER_CLASS * min(distinct_count, MAX_CLASSES)
        row_bytes = 4 * values_per_row + ROW_OVERHEAD_BYTES
        return frame.estimated_size() + len(frame) * row_bytes > self.limit_bytes


def load_dataset(
    data_path: str, target_name: str, options: TrainOptions, budget: MemoryBudget | None = None
) -> tuple[TabularDataset, TaskSummary]:
    """Read the table at `data_path`, and infer its task unless `options.task` is set.

    If the table exceeds `budget`, the dataset holds its profile and a sample, and iterates over its chunks.
    """
    task, group, time = options.task, options.group, options.time
    excluded_names = (*options.drop, group) if group else options.drop
    # A column that is not an input is read as text, so that an invalid number or date in it is no error.
    text_names = [name for name in excluded_names if name not in (target_name, time)]
    reader = Pieces(
        data_path,
        budget and budget.chunk_bytes,
        labels=[] if task == "regression" else [target_name],
        labels_are_classes=task == "classification",
        **{**options.read_options, "text": (*options.read_options.get("text", ()), *text_names)},
    )

    def select_columns(frame: pl.DataFrame) -> pl.DataFrame:
        """Validate the column names in `options`, and remove the columns in `options.drop`."""
        requested = {"target": target_name, "group": group, "time": time}
        names = {option: find_column(name, frame.columns) for option, name in requested.items() if name}
        for option in "group", "time":
            if names.get(option) == names["target"]:
                option_names = f"{format_option(option)} and {format_option('target')}"
                raise InputError(f"{option_names} both name the column {names[option]!r}")
        return frame.drop({find_column(name, frame.columns) for name in options.drop} - set(names.values()))

    profile = None
    frame = None if budget and reader.table_bytes > budget.limit_bytes else select_columns(reader.read_all())
    if budget and (
        frame is None or budget.is_exceeded_by(frame, frame[find_column(target_name, frame.columns)], task)
    ):
        del frame
        log_message(
            f"the table needs more than {format_size(budget.limit_bytes)} of memory, so it is streamed"
        )
        profile = retry_on_schema_change(
            lambda: DatasetProfile(
                map(select_columns, reader), target_name, budget.sample_bytes, options.seed
            )
        )
        frame = profile.sample
    assert frame is not None
    target_column = find_column(target_name, frame.columns)
    non_inputs = {target_column, *match_columns(excluded_names, frame.columns).values()}
    target, inference_reason = _infer_target(
        profile.get_representative_column(target_column) if profile else frame[target_column],
        task,
        frame.drop(non_inputs),
    )
    if len(non_inputs) == frame.width:
        raise InputError("no usable feature column: the table has only the target")
    group_column, time_column = (find_column(name, frame.columns) if name else None for name in (group, time))

    # Imported last, so that an error in the table is reported before Numba loads.
    from netlet.model_selection.dataset import TabularDataset

    def create_dataset(rows: pl.DataFrame) -> TabularDataset:
        groups, times = (rows[name] if name else None for name in (group_column, time_column))
        return TabularDataset(
            rows.drop(non_inputs), target, rows[target_column], options.use, groups, times, reader.style
        )

    def iter_chunks() -> Iterator[TabularDataset]:
        return (create_dataset(select_columns(chunk)) for chunk in reader)

    dataset = replace(
        create_dataset(frame), profile=profile, iter_chunks=iter_chunks, keep_outliers=options.keep_outliers
    )
    return dataset, TaskSummary(target, inference_reason, group_column, time_column)


def _infer_target(values: pl.Series, task: Task | None, inputs: pl.DataFrame) -> tuple[Target, str | None]:
    """Return the target, and the reason for its task if that was inferred from numbers."""
    is_classification, reason = (task == "classification", "") if task else detect_classification(values)
    if is_classification:
        target = Target.for_classification(values, inputs.get_columns(), merge_spellings=True)
    else:
        target = Target.for_regression(values)
    return target, reason if not task and target.column_type == "number" else None
