"""Exact sums over all states of a few binary units. In the state with index k, unit i equals bit i of k."""

import numpy as np

from netlet.errors import InputError
from netlet.utils.typing import Array
from netlet.utils.validation import check_choice

MAX_AUTO_UNIT_COUNT = 20  # the most units that method="auto" enumerates
MAX_EXACT_UNIT_COUNT = 25  # the most units that method="exact" accepts


def should_enumerate(
    method: str, unit_count: int, *approximate_methods: str, max_auto_unit_count: int = MAX_AUTO_UNIT_COUNT
) -> bool:
    """Validate `method`, and return whether it selects enumeration for `unit_count` units."""
    method = check_choice("method", method, ("auto", "exact", *approximate_methods))
    if method == "exact" and unit_count > MAX_EXACT_UNIT_COUNT:
        raise InputError(
            f"method='exact' would enumerate the states of {unit_count} units, and the limit is "
            f"{MAX_EXACT_UNIT_COUNT}: use method={approximate_methods[0]!r}"
        )
    return method == "exact" or (method == "auto" and unit_count <= max_auto_unit_count)


def unpack_states(state_indices: Array, unit_count: int) -> Array:
    """Return the states with these indices, as a uint8 array of shape (len(state_indices), unit_count)."""
    index_bytes = state_indices.astype("<u4")[:, None].view(np.uint8)
    return np.unpackbits(index_bytes, axis=1, count=unit_count, bitorder="little")


def enumerate_half_states(unit_count: int) -> tuple[Array, Array]:
    """Return all states of each half of the units. A sum over all states factors over the two halves."""
    half_sizes = unit_count // 2, unit_count - unit_count // 2
    low_states, high_states = (unpack_states(np.arange(2**size), size).astype(float) for size in half_sizes)
    return low_states, high_states


def compute_negative_energies(
    low_states: Array, high_states: Array, couplings: Array, fields: Array
) -> Array:
    """Return s J s / 2 + f s for each row f of `fields` and each state s, with shape (rows, states).

    `couplings` is one symmetric J for all rows, or a stack with one for each row.
    """
    n = low_states.shape[1]
    low_terms, high_terms = (
        fields[:, units] @ S.T + 0.5 * np.einsum("...si,si->...s", S @ couplings[..., units, units], S)
        for S, units in ((low_states, slice(n)), (high_states, slice(n, None)))
    )
    table: Array = high_states @ couplings[..., n:, :n] @ low_states.T + low_terms[:, None, :]
    table += high_terms[:, :, None]
    return table.reshape(len(fields), -1)


def softmax_in_place(logits: Array) -> Array:
    """Overwrite `logits` with their softmax along the last axis, and return their log-sum-exp."""
    max_logits = logits.max(axis=-1, keepdims=True)
    np.exp(np.subtract(logits, max_logits, out=logits), out=logits)
    sums = logits.sum(axis=-1, keepdims=True)
    logits /= sums
    log_sums: Array = (max_logits + np.log(sums))[..., 0]
    return log_sums


def sample_states(logits: Array, sample_count: int, seed: int) -> Array:
    """Sample states with probabilities proportional to exp(logits). This overwrites `logits`."""
    if not np.isfinite(softmax_in_place(logits)):
        raise InputError("cannot sample: the energies overflow because the weights are too large")
    state_indices = np.random.default_rng(seed).choice(len(logits), sample_count, p=logits)
    return unpack_states(state_indices, len(logits).bit_length() - 1)
