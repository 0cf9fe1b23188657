"""The parameters of an image model."""

from dataclasses import dataclass

from netlet.utils.config_fields import (
    declare_n_jobs,
    declare_parameter,
)
from netlet.utils.constraints import (
    BOOLEAN_OR_BIT,
    CLASS_WEIGHT,
    FRACTION,
    NON_NEGATIVE_INTEGER,
    NON_NEGATIVE_NUMBER,
    NONE,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    require_integer,
)
from netlet.utils.typing import ClassWeight

HOLDOUT_FRACTION = 0.1  # the fraction of the images that the command line holds out for evaluation
MAX_HOLDOUT_COUNT = 2000  # the maximum number of held-out images


@dataclass(repr=False, eq=False, kw_only=True)
class ConvConfig:
    """The hyperparameters that `ConvClassifier` and the command line share."""

    filters: int | None = declare_parameter(
        None,
        POSITIVE_INTEGER | NONE,
        "Number of filters in the first convolution. None is 16 for one channel, and otherwise 32.",
    )
    epochs: int | None = declare_parameter(
        None,
        POSITIVE_INTEGER | NONE,
        "Number of epochs. None is 6, or for a small dataset enough for 1,000 steps, up to 100.",
    )
    shift: int = declare_parameter(
        0, NON_NEGATIVE_INTEGER, "Data augmentation: maximum random translation of each image, in pixels."
    )
    flip: bool = declare_parameter(
        False, BOOLEAN_OR_BIT, "Data augmentation: whether to flip images horizontally with probability 0.5."
    )
    dropout: float = declare_parameter(0.2, FRACTION, "Dropout rate before the output layer.")
    learning_rate: float = declare_parameter(
        0.005,
        NON_NEGATIVE_NUMBER,
        "Peak learning rate of AdamW, with a warmup over 10% of the steps and then a linear decay to zero.",
    )
    batch_size: int | None = declare_parameter(
        None,
        require_integer(2) | NONE,
        "Minibatch size. None selects a size up to 64 that leaves the last batch nearly full.",
    )
    class_weight: ClassWeight = declare_parameter(
        None,
        CLASS_WEIGHT,
        "Class weights, as a dict from label to weight, or 'balanced' for weights inversely proportional to "
        "the class frequencies.",
    )
    time_limit: float | None = declare_parameter(
        None,
        POSITIVE_NUMBER | NONE,
        "Time limit for training, in seconds. The learning rate schedule is shortened to finish within it, "
        "so results depend on the machine's speed.",
    )
    n_jobs: int | None = declare_n_jobs()
