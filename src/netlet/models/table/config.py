"""The parameters of a table model, and the defaults of its methods."""

from dataclasses import dataclass

from netlet.utils.config_fields import (
    declare_n_jobs,
    declare_parameter,
    validate_parameters,
)
from netlet.utils.constraints import (
    BOOLEAN,
    CLASS_WEIGHT,
    NONE,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    Constraint,
    require_integer,
)
from netlet.utils.typing import ClassWeight

COVERAGE = 0.9  # the default coverage probability of a prediction interval
REPEATS = 3  # the default number of permutations of each column, for permutation importance

_COLUMN_NAMES = Constraint("a list or tuple of column names", lambda value: isinstance(value, list | tuple))


@dataclass(frozen=True, kw_only=True)
class TableConfig:
    """The parameters of a table model. The estimators and the command line reuse these declarations."""

    n_networks: int | None = declare_parameter(
        None,
        POSITIVE_INTEGER | NONE,
        "Number of networks of each of the ensemble's two types, which is also the number of "
        "cross-validation folds. None selects it from the size of the table.",
        option_name="networks",
    )
    time_limit: float | None = declare_parameter(
        None,
        POSITIVE_NUMBER | NONE,
        "Time limit for training, in seconds. The learning rate schedule is shortened to finish within it.",
    )
    class_weight: ClassWeight = declare_parameter(
        None,
        CLASS_WEIGHT,
        "Class weights, as a dict from label to weight, or 'balanced' for weights inversely proportional to "
        "the class frequencies. They also shift the predicted probabilities.",
    )
    use: tuple[str, ...] = declare_parameter(
        (), _COLUMN_NAMES, "Columns to use as features even if they are detected as identifiers or free text."
    )
    keep_outliers: bool = declare_parameter(
        False,
        BOOLEAN,
        "Whether to train on outlying regression targets. By default they are excluded, with an "
        "`OutlierWarning`.",
    )
    seed: int = declare_parameter(0, require_integer(0, 2**63 - 1), "Random seed.")
    n_jobs: int | None = declare_n_jobs()

    def __post_init__(self) -> None:
        validate_parameters(self)
