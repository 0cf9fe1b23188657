"""The options of the workflows. Each field is named after its command-line flag."""

import math
from collections.abc import Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from netlet.errors import InputError
from netlet.utils.option_names import format_option

if TYPE_CHECKING:
    from netlet.utils.typing import ClassWeight, Task

DEFAULT_SEED = 0
# Groups of `TrainOptions` fields, from which a model type declares the options that it supports.
DATASET_OPTIONS = frozenset(
    {"target", "task", "drop", "use", "group", "time", "class_weight", "keep_outliers", "read_options"}
)
SESSION_OPTIONS = frozenset({"memory_limit", "resume", "cluster", "scratch"})


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """Options for training, tuning and learning curves (docs/reference/command-line.md)."""

    target: str | None = None
    task: Task | None = None
    drop: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    class_weight: ClassWeight = None
    keep_outliers: bool = False
    read_options: Mapping[str, Any] = field(default_factory=dict)  # fields of `ReadOptions`
    image_size: int | None = None
    memory_limit: str | None = None
    resume: bool = False
    cluster: str | None = None
    scratch: str | None = None
    report: str | None = None  # the path of an HTML report to write
    settings: Mapping[str, Any] = field(default_factory=dict)  # the hyperparameters of the model type
    time_limit: float | None = None  # seconds
    seed: int = DEFAULT_SEED
    jobs: int | None = None

    def __post_init__(self) -> None:
        if self.time_limit is not None and not 0 < self.time_limit < math.inf:
            raise InputError(f"the time limit must be a positive number of seconds, got {self.time_limit}")
        check_seed(self.seed)

    def compute_deadline(self, start_time: float) -> float:
        """Return the value of `time.monotonic()` at which the time limit expires, or infinity."""
        return start_time + (self.time_limit or math.inf)

    def require_target(self, model_type: str) -> str:
        if self.target is None:
            raise InputError(
                f"Missing option {format_option('target')!r}, which the model type {model_type} requires"
            )
        return self.target


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """Options for the workflows that apply a saved model (docs/reference/command-line.md)."""

    keep: tuple[str, ...] = ()
    interval: float | None = None
    threshold: float | None = None
    target: str | None = None
    importance: bool = False
    means: bool = False
    memory_limit: str | None = None
    read_options: Mapping[str, Any] = field(default_factory=dict)  # fields of `ReadOptions`
    jobs: int | None = None


DEFAULT_PREDICT_OPTIONS = PredictOptions()
_UNIVERSAL_OPTIONS = {"settings", "time_limit", "seed", "jobs"}  # supported by every model type


def check_seed(seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise InputError(f"the seed must be from 0 to 2**63 - 1, got {seed}")
    return seed


def reject_unsupported_options(
    options: TrainOptions | PredictOptions, supported_names: Collection[str], subject: str
) -> None:
    """Raise `InputError` if a field that is not in `supported_names` differs from its default."""
    for option in fields(options):
        if option.name in supported_names or option.name in _UNIVERSAL_OPTIONS:
            continue
        value = getattr(options, option.name)
        if option.default is MISSING and value:  # a mapping of options
            raise create_unsupported_error(next(iter(value)), subject)
        if option.default is not MISSING and value != option.default:
            raise create_unsupported_error(option.name, subject)


def create_unsupported_error(option_name: str, subject: str) -> InputError:
    return InputError(f"{format_option(option_name)} does not apply to {subject}")
