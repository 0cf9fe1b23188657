"""Serialize a network's state as named arrays, without padding. See docs/reference/model-files.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netlet.kernels.optimizers import (
    ADAM,
    FIRST_MOMENT,
    MOMENTUM,
    NESTEROV,
    PLAIN_SGD,
    SECOND_MOMENT,
    WEIGHTS,
)
from netlet.network.state import Counters, NetworkState
from netlet.training.history import History
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer

# These strings are stored in model files.
_UPDATE_RULES = {"sgd": PLAIN_SGD, "momentum": MOMENTUM, "nesterov": NESTEROV, "adam": ADAM}
_MATRIX_RULE_NAMES = "soap", "muon"  # their update rule for vectors is ADAM
_BUFFER_INDICES = {"weights": WEIGHTS, "first_moment": FIRST_MOMENT, "second_moment": SECOND_MOMENT}
_COUNTER_KEYS = "epoch", "step", "age"  # in the order of the fields of `Counters`


def _get_stored_buffers(update_rule: int) -> list[tuple[str, int]]:
    """Return the name and index of the weight buffer and of each moment buffer that `update_rule` uses."""
    buffer_count = {PLAIN_SGD: 1, ADAM: 3}.get(update_rule, 2)
    return list(_BUFFER_INDICES.items())[:buffer_count]


def serialize_state(state: NetworkState, history: History) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return JSON-compatible settings and named arrays for the weights, optimizer state and history."""
    rule_name = next(name for name, rule in _UPDATE_RULES.items() if rule == state.update_rule)
    settings = {"optimizer": state.matrix_rule_name or rule_name}
    arrays = {f"history/{name}": np.array(losses, float) for name, losses in history.items()}
    for name, buffer_index in _get_stored_buffers(state.update_rule):
        arrays |= {f"{name}/{index}": array for index, array in enumerate(state.read_buffer(buffer_index))}
    if state.has_soap_factors:
        arrays |= state.soap_factors.read_arrays()
    return settings | dict(zip(_COUNTER_KEYS, state.counters, strict=True)), arrays


def load_state(settings: Mapping[str, Any], arrays: Mapping[str, Array], state: NetworkState) -> History:
    """Validate the result of `serialize_state`, load it into `state`, and return the history."""
    rule_name = settings["optimizer"]
    state.matrix_rule_name = rule_name if rule_name in _MATRIX_RULE_NAMES else None
    state.update_rule = ADAM if state.matrix_rule_name else _UPDATE_RULES[rule_name]
    state.counters = Counters(*(check_integer(key, settings[key], minimum=0) for key in _COUNTER_KEYS))
    if max(state.counters) >= 2**62:
        raise ValueError("the epoch and step counters must be less than 2**62")
    for name, buffer_index in _get_stored_buffers(state.update_rule):
        state.write_buffer(
            buffer_index, [arrays[f"{name}/{index}"] for index in range(len(state.parameter_slices))]
        )
    if state.has_soap_factors:
        state.soap_factors.write_arrays(arrays)
    return History(**{name: arrays[f"history/{name}"].astype(float).ravel().tolist() for name in History()})
