"""The Hopfield network: spins s = ±1, symmetric weights with a zero diagonal, and E(s) = -s W s / 2.

Patterns are a boolean array of shape (patterns, units), where true means +1. N is the unit count.
"""

from collections.abc import Callable, Iterator

import numpy as np

from netlet.errors import DivergenceError, InputError
from netlet.kernels.energy import sparse_gemm, spin_updates
from netlet.models.energy.program import FLOAT64, EnergyProgram, estimate_row_flops
from netlet.training.trainer import StopReason, run_training
from netlet.utils.blas import limit_blas_threads
from netlet.utils.typing import Array

_FIELD_TOLERANCE = 1e-12  # relative to the largest possible local field; a smaller field flips no unit
_MAX_SWEEP_COUNT = 10_000  # far more than recall takes; with symmetric weights it always converges
_HEBB_BLOCK_SIZE, _STORKEY_BLOCK_SIZE = 4096, 32  # in patterns
_RANK_TOLERANCE = 16 * np.finfo(float).eps  # times the matrix size, relative to R's largest diagonal entry

type StorageSteps = Iterator[tuple[int, Array]]  # the number of patterns stored so far, and their weights


def _convert_to_spins(patterns: Array) -> Array:
    return np.where(patterns, 1.0, -1.0)


def _apply_hebb_rule(patterns: Array) -> StorageSteps:
    """Compute W = Σ ξᵀ ξ / N (Hopfield, 1982) from co-occurrence counts, exact in float32 blocks."""
    unit_count = patterns.shape[1]
    counts = np.zeros((unit_count, unit_count))
    for start in range(0, len(patterns), _HEBB_BLOCK_SIZE):
        block = patterns[start : start + _HEBB_BLOCK_SIZE].astype(np.float32)
        counts += block.T @ block
        stored_count = start + len(block)
        spin_products = 4 * counts - 2 * np.add.outer(counts.diagonal(), counts.diagonal()) + stored_count
        yield stored_count, spin_products / unit_count


def _apply_storkey_rule(patterns: Array) -> StorageSteps:
    """Apply N ΔWᵢⱼ = ξᵢ ξⱼ - ξᵢ hⱼᵢ - hᵢⱼ ξⱼ, where hᵢⱼ is unit i's field without unit j (Storkey, 1997).

    As hᵢⱼ = hᵢ - Wᵢⱼ ξⱼ, that is N ΔW = 2 W + ξᵀ u + uᵀ ξ, with u = ξ / 2 - h. W is updated once for each
    block. Within a block the weights are scale × (W + Sᵀ U + Uᵀ S), without the diagonal.
    """
    n = patterns.shape[1]
    weights = np.zeros((n, n))
    for start in range(0, len(patterns), _STORKEY_BLOCK_SIZE):
        S = _convert_to_spins(patterns[start : start + _STORKEY_BLOCK_SIZE])
        U, fields, scale, diagonal = np.empty(S.shape), S @ weights, 1.0, np.zeros(n)
        for t, s in enumerate(S):
            h = scale * (fields[t] + (U[:t] @ s) @ S[:t] + (S[:t] @ s) @ U[:t] - diagonal * s)
            scale *= 1 + 2 / n
            U[t] = (s / 2 - h) / (n * scale)
            diagonal += 2 * s * U[t]
        weights += np.vstack([S, U]).T @ np.vstack([U, S])
        weights *= scale
        np.fill_diagonal(weights, 0)
        yield start + len(S), weights


def _apply_projection_rule(patterns: Array) -> StorageSteps:
    """Compute the projection onto the span of the patterns (Personnaz, Guyon and Dreyfus, 1985)."""
    from scipy.linalg import qr

    Q, R, _ = qr(_convert_to_spins(patterns).T, mode="economic", pivoting=True, check_finite=False)
    diagonal, unit_count = np.abs(R.diagonal()), patterns.shape[1]
    rank = np.count_nonzero(diagonal > diagonal[0] * _RANK_TOLERANCE * max(patterns.shape))
    basis = Q[:, :rank]
    yield len(patterns), basis @ basis.T if rank < unit_count else np.eye(unit_count)  # exact at full rank


LEARNING_RULES: dict[str, Callable[[Array], StorageSteps]] = {
    "hebb": _apply_hebb_rule,
    "storkey": _apply_storkey_rule,
    "projection": _apply_projection_rule,
}


class _StorageStepper:
    """A stepper whose step stores one pattern. Each call stores a block of them."""

    loss = None
    step_count = 0

    def __init__(self, storage_steps: StorageSteps) -> None:
        self.storage_steps = storage_steps

    def advance_to(self, step: int, total_steps: int) -> None:
        self.step_count, self.weights = next(self.storage_steps)


def store_patterns(patterns: Array, rule: str) -> Array:
    """Return the (units, units) weights that store `patterns`. An interrupt or a time limit raises."""
    pattern_count = len(patterns)
    with np.errstate(over="ignore", invalid="ignore"), limit_blas_threads():
        stepper = _StorageStepper(LEARNING_RULES[rule](patterns))
        reason = run_training(stepper, pattern_count)
        reason.raise_if_interrupted()
        if reason is StopReason.TIME_LIMIT:
            raise InputError(
                f"the time limit expired after {stepper.step_count:,} of {pattern_count:,} patterns"
            )
        weights: Array = (stepper.weights + stepper.weights.T) / 2
    if not np.isfinite(weights).all():
        raise DivergenceError(f"the {rule} rule overflowed: {pattern_count:,} patterns are too many to store")
    np.fill_diagonal(weights, 0)
    return weights


def _create_field_program(
    X: Array, weights: Array, n_jobs: int | None
) -> tuple[EnergyProgram, Array, Array, Array]:
    """Return a program and its buffers of spins, local fields and weights. NaN becomes a spin of 0."""
    program = EnergyProgram.for_rows(len(X), FLOAT64, 2 * estimate_row_flops(weights.shape), n_jobs)
    states, fields, w = (
        program.append_gather(X),
        program.allocate_buffer(len(weights)),
        program.copy_to_buffer(weights),
    )
    program.append_call(spin_updates.convert_to_spins, states)
    program.append_call(sparse_gemm.apply_affine, states, w, program.allocate_buffer(len(weights), 1), fields)
    return program, states, fields, w


def recall_patterns(
    probes: Array, weights: Array, max_sweeps: int | None, seed: int, n_jobs: int | None
) -> Array:
    """Return the spins to which each row converges. Units update asynchronously, in one random order."""
    program, states, fields, w = _create_field_program(probes, weights, n_jobs)
    unit_count = len(weights)
    update_order = np.random.default_rng(seed).permutation(unit_count)[None]
    max_field = float(np.sqrt(unit_count * np.einsum("ij,ij->i", weights, weights).max()))
    sweep_limit = _MAX_SWEEP_COUNT if max_sweeps is None else min(max_sweeps, _MAX_SWEEP_COUNT)
    program.append_call(
        spin_updates.run_hopfield_dynamics,
        states,
        fields,
        w,
        update_order,
        _FIELD_TOLERANCE * max_field,
        sweep_limit,
    )
    return program.collect_outputs(states, len(probes))


def compute_energy(X: Array, weights: Array, n_jobs: int | None) -> Array:
    """Return E(s) for each row."""
    program, states, fields, _ = _create_field_program(X, weights, n_jobs)
    negative_energies = program.allocate_buffer(1)
    program.append_call(
        spin_updates.compute_negative_energy,
        states,
        fields,
        program.allocate_buffer(len(weights), 1),
        negative_energies.T,
    )
    return -program.collect_outputs(negative_energies, len(X))[:, 0]
