"""The training history of an MLP, and the state that lets a later fit resume."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from netlet.utils.validation import check_integer

_MAX_UNRECORDED_EPOCH_COUNT = 10_000  # epochs that were interrupted after their shuffle


@dataclass
class MLPTrainingState:
    """Loss curves, early stopping state and schedule state. Each field's `key` is its name in model files."""

    iteration_count: int = field(default=0, metadata={"key": "iterations"})  # of the last fit
    processed_row_count: int = field(default=0, metadata={"key": "rows"})  # processed in all epochs
    loss: float | None = field(default=None, metadata={"key": "loss"})
    losses: list[float] = field(default_factory=list, metadata={"key": "losses"})
    validation_scores: list[float] = field(default_factory=list, metadata={"key": "validation_scores"})
    validation_losses: list[float] = field(default_factory=list, metadata={"key": "validation_losses"})
    best_loss: float = field(default=np.inf, metadata={"key": "best_loss"})  # in the target's units

    # The checksum of the last fit's targets and validation split. The next five fields are valid only for it.
    data_fingerprint: int | None = field(default=None, metadata={"key": "data"})
    shuffle_count: int = field(default=0, metadata={"key": "shuffles"})
    best_scaled_loss: float = field(default=np.inf, metadata={"key": "lowest"})
    best_score: float = field(default=-np.inf, metadata={"key": "best_score"})
    stale_epoch_count: int = field(default=0, metadata={"key": "waited"})  # epochs without improvement
    learning_rate_factor: float = field(default=1.0, metadata={"key": "slowing"})  # of SGD's schedule

    has_edited_weights: bool = field(default=False, metadata={"key": "edited"})  # since the last fit
    # Whether the output matrix stays at zero, as during the first rows of `partial_fit`.
    is_output_frozen: bool = field(default=False, metadata={"key": "held"})

    def reset_early_stopping(self) -> None:
        self.best_loss = self.best_scaled_loss = np.inf
        self.best_score, self.stale_epoch_count = -np.inf, 0

    def get_state(self) -> dict[str, Any]:
        """Return a copy of each field's value, by its key in model files."""
        return {item.metadata["key"]: copy(getattr(self, item.name)) for item in fields(self)}

    @classmethod
    def from_state(cls, stored: Mapping[str, Any]) -> Self:
        """Validate the result of `get_state`, and convert each value to the type of its field."""
        field_names = {item.metadata["key"]: item.name for item in fields(cls)}
        state = cls(**{field_names[key]: value for key, value in dict(stored).items()})
        for key, default in cls().get_state().items():
            name = field_names[key]
            value = getattr(state, name)
            if isinstance(default, list):
                setattr(state, name, [float(item) for item in value])
            elif type(default) is int and check_integer(key, value, minimum=0) >= 2**62:
                raise ValueError(f"{key} must be less than 2**62, got {value}")
            elif isinstance(default, float) or (key == "loss" and value is not None):
                setattr(state, name, float(value))
        max_shuffle_count = len(state.losses) + _MAX_UNRECORDED_EPOCH_COUNT
        if state.shuffle_count > max_shuffle_count:  # a warm start repeats every shuffle
            raise ValueError(
                f"more shuffles than epochs: expected at most {max_shuffle_count}, got {state.shuffle_count}"
            )
        return state
