"""Convert a `random_state` parameter to an integer seed."""

import secrets
from typing import Literal

import numpy as np

from netlet.utils.config_fields import validate_value
from netlet.utils.constraints import require_random_state

RandomState = int | np.random.Generator | np.random.RandomState | None

_RANDOM_STATE = require_random_state()


def derive_seed(random_state: RandomState, bit_count: Literal[31, 32, 63] = 63) -> int:
    """Return an integer seed modulo 2**63, or else draw a seed of `bit_count` bits.

    The seed is drawn from the given generator, or for None from the operating system. NumPy's global
    generator is never used.
    """
    validate_value("random_state", random_state, _RANDOM_STATE)
    if random_state is None:
        return secrets.randbits(bit_count)
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int(random_state) % 2**63
    if bit_count == 63:
        return int.from_bytes(random_state.bytes(8)) >> 1
    return int.from_bytes(random_state.bytes(4), "little") & ((1 << bit_count) - 1)  # as `randint` draws it
