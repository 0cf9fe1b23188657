"""The results that training workflows return, and the interface by which a model type is trained."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from netlet.training.trainer import StopReason

if TYPE_CHECKING:
    from netlet.data.encoding.encoder import Encoder
    from netlet.data.encoding.target import Target
    from netlet.workflows.training_session import TrainingSession


class TaskSummary(NamedTuple):
    """The supervised task of a table, and how its holdout rows are selected."""

    target: Target
    inference_reason: str | None  # why the task of a numeric target was inferred as it was
    group_column: str | None
    time_column: str | None

    def describe_split(self) -> str:
        """Return a suffix for a phrase about the holdout rows, which is empty for a random split."""
        by_time = f", the latest by {self.time_column!r}" if self.time_column is not None else ""
        by_group = f", grouped by {self.group_column!r}" if self.group_column is not None else ""
        return by_time + by_group


class ColumnSummary(NamedTuple):
    descriptions: dict[str, str]  # how each input column was read, or why it was dropped
    used_count: int

    @classmethod
    def from_encoder(cls, encoder: Encoder, missing_counts: Mapping[str, int]) -> ColumnSummary:
        descriptions = encoder.describe_columns(missing_counts)
        return cls({name: descriptions[name] for name in encoder.input_names}, len(encoder.columns))


@dataclass(frozen=True)
class TrainingResult:
    """A trained model, with a summary of its training data."""

    model_type: str
    model: Any  # an object of the class that `netlet.load` returns for its file
    model_path: str | None  # None if it was not saved; not the requested path if that was left unchanged
    stop_reason: StopReason
    task: TaskSummary | None = None  # for a supervised model of a table
    columns: ColumnSummary | None = None  # for a model that has an encoder
    data_shape: tuple[int, ...] = ()  # for the other models: (row_count, column_count), or the images' shape


class ModelTrainer(NamedTuple):
    """How a model type is trained. `ModelSpec.trainer_path` names one."""

    train: Callable[[str, str, TrainingSession], TrainingResult]  # takes the model type and the data path
    supported_options: Collection[str]  # fields of `TrainOptions`
