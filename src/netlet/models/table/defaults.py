"""Default hyperparameters of the table model, as functions of the table's size."""

import math
from dataclasses import dataclass, replace

DEFAULT_NETWORK_COUNT = 6  # of each member type, and therefore the number of folds
MAX_TRAINING_FLOP_COUNT = 5e11  # for one network, unless the table is very long: a few seconds on one core
MIN_LOCAL_STEP_COUNT = 3000  # for each replica; averaging the replicas does not compensate for fewer


@dataclass(frozen=True, kw_only=True)
class MemberConfig:
    """The hyperparameters of one member type."""

    knot_count: int  # of a numeric feature, at its quantiles
    ramp_count: (
        int  # outputs of a numeric feature besides its soft clip; initially ramps over equal rank ranges
    )
    reassigns_tied_knots: bool = False  # if tied quantiles waste over half of the knots
    ramp_scale: float = 0.3
    cosine_count: int = 0  # cosines of a numeric feature's rank, in the basis of its embedding
    cosine_scale: float = 0.1
    coefficient_rate_factor: float  # multiplies `learning_rate`
    gate_rate_factor: float = 8.0  # multiplies `learning_rate`
    ridge: float = 3.0  # divided by the row count
    lasso: float = 0.01  # divided by the square root of the row count

    unit_count: int
    layer_count: int
    activation: str
    dropout: float
    label_smoothing: float = 0.0
    min_log_link_skewness: float = math.inf  # above it, a non-negative target is modeled as exp(output)

    step_count: int
    batch_size: int
    learning_rate: float
    weight_decay: float


def make_member_configs(row_count: int, feature_count: int) -> list[MemberConfig]:
    """Return a smooth type, for targets that depend on many features jointly, and a fine type, for steps."""
    is_wide = feature_count >= 300
    smooth = MemberConfig(
        knot_count=8 if is_wide else 24,
        ramp_count=0 if is_wide else 2,
        coefficient_rate_factor=0.5,
        unit_count=48 if row_count < 4000 else 64 if row_count < 10_000 else 128,
        layer_count=2 if row_count < 10_000 else 3,
        activation="silu",
        dropout=0.03,
        label_smoothing=0.05,
        step_count=int(min(80 + row_count * 0.36, 1000 + row_count / 10)),
        batch_size=64 if row_count < 1000 else 128 if row_count < 50_000 else 256,
        learning_rate=0.015,
        weight_decay=0.2,
    )
    fine = replace(
        smooth,
        knot_count=16 if is_wide else min(max(row_count // 100, 32), 96),
        ramp_count=min(max(160 // feature_count, 2), 7),
        reassigns_tied_knots=True,
        cosine_count=24,
        coefficient_rate_factor=3.0,
        unit_count=48 if row_count < 3000 else 64 if row_count < 100_000 else 128,
        layer_count=2 if row_count < 3000 else 3,
        activation="relu",
        label_smoothing=0.0,
        min_log_link_skewness=0.8,
        learning_rate=0.012,
        weight_decay=0.15,
    )
    return [smooth, fine]
