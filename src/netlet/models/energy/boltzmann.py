"""The fully connected Boltzmann machine: E(x) = -x W x / 2 - b x over binary units, the visible ones first.

Training and chains use spins s = 2 x - 1, for which the gradients of weights and biases are less correlated.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from netlet.kernels.energy import gather, sparse_gemm, spin_updates, tempering
from netlet.models.energy import annealing, enumeration
from netlet.models.energy.annealing import Estimate
from netlet.models.energy.program import FLOAT32, EnergyProgram, estimate_row_flops
from netlet.network.state import round_up
from netlet.utils.typing import Array

# The most units that "auto" enumerates for each training step, or for each row.
MAX_REPEATED_ENUMERATION_SIZE = 14
_MAX_TABLE_SIZE = 2**20  # energies enumerated at once
_ROW_CHAIN_COUNT, _ROW_STEP_COUNT = 16, 200  # of AIS over one row's hidden units
_FINAL_IMPUTATION_BETA = 20.0  # simulated annealing of a row's missing values ends at this β


class SpinChains:
    """A Markov chain for each row of `observed`, whose NaN values mark the units that are sampled."""

    def __init__(self, program: EnergyProgram, spin_weights: Array, observed: Array) -> None:
        self.program, self.weights, self.observed = program, spin_weights, observed
        self.states = program.copy_to_buffer(np.ones(observed.shape))
        self.betas = program.copy_to_buffer(np.ones(len(observed)))
        self.negative_energies = program.allocate_buffer(len(observed), 2)

    def append_energy(self) -> None:
        """Append the computation of `negative_energies`."""
        fields, bias = self.program.allocate_buffer(self.states.shape[1], len(self.states)), self.weights[-1:]
        self.program.append_call(sparse_gemm.apply_affine, self.states, self.weights[:-1], bias, fields)
        self.program.append_call(
            spin_updates.compute_negative_energy, self.states, fields, bias, self.negative_energies
        )

    def append_sweeps(self, stream_ids: range) -> None:
        """Append one Gibbs sweep for each stream of random numbers."""
        program = self.program
        scratch = program.reserve_scratch(
            3 * round_up(self.states.shape[1], program.lane_count) * program.lane_count
        )
        program.append_call(gather.clamp_observed, self.observed, self.states)
        for stream_id in stream_ids:
            program.append_call(
                spin_updates.run_gibbs_sweep,
                self.observed,
                self.states,
                self.weights,
                self.betas,
                scratch,
                stream_id,
            )


def find_unique_rows(*masks: Array) -> tuple[Array, Array]:
    """Return the index of each unique row of the boolean matrix hstack(masks), and the inverse indices."""
    row_count, width = len(masks[0]), sum(mask.shape[1] for mask in masks)
    bits = np.zeros((row_count, round_up(width, 32)), bool)
    np.concatenate(masks, axis=1, out=bits[:, :width])
    keys = np.packbits(bits, bitorder="little").view("<u4" if width <= 32 else f"V{bits.shape[1] // 8}")
    if 1 << width <= 4 * row_count:  # a lookup table is much faster than a sort
        inverse = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
    else:
        inverse = np.unique(keys, return_inverse=True)[1]
    unique_rows = np.empty(inverse.max() + 1, np.intp)
    unique_rows[inverse] = np.arange(row_count)
    return unique_rows, inverse


@dataclass
class BoltzmannModel:
    """A Boltzmann machine. In the methods' rows, NaN marks a free unit. Array shapes are not validated."""

    weights: Array  # symmetric, with a zero diagonal
    bias: Array
    n_jobs: int | None = None

    @classmethod
    def from_spin_weights(cls, spin_weights: Array, n_jobs: int | None = None) -> BoltzmannModel:
        couplings, fields = spin_weights[:-1].astype(float), spin_weights[-1]
        return cls(4 * couplings, 2 * fields - 2 * couplings.sum(axis=0), n_jobs)

    @property
    def spin_weights(self) -> Array:
        """[J; f], of shape (units + 1, units), such that s J s / 2 + f s is -E plus a constant."""
        return np.vstack([self.weights / 4, self.bias / 2 + self.weights.sum(axis=0) / 4])

    def append_free_hidden_units(self, X: Array) -> Array:
        """Return the visible values `X`, followed by NaN for each hidden unit."""
        return np.hstack([X, np.full((len(X), len(self.bias) - X.shape[1]), np.nan)], dtype=FLOAT32)

    def _compute_negative_energy(self, x: Array) -> Array:
        negative_energies: Array = np.einsum("ij,ij->i", x, x @ self.weights / 2 + self.bias)
        return negative_energies

    def _iter_energy_tables(self, observed: Array) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of rows, with -E for each state of their free units. All rows have equally many."""
        free_count = int(np.isnan(observed[0]).sum())
        half_states = enumeration.enumerate_half_states(free_count)
        block_size = max(_MAX_TABLE_SIZE // max(1 << free_count, observed.shape[1]), 1)
        for start in range(0, len(observed), block_size):
            block = observed[start : start + block_size]
            x = (block == 1).astype(float)
            free_units = np.isnan(block).nonzero()[1].reshape(len(block), free_count)
            fields = np.take_along_axis(self.bias + x @ self.weights, free_units, axis=1)
            if (free_units == free_units[0]).all():
                free_units = free_units[:1]
            couplings = self.weights[free_units[:, :, None], free_units[:, None]]
            table = enumeration.compute_negative_energies(*half_states, couplings, fields)
            table += self._compute_negative_energy(x)[:, None]
            yield slice(start, start + block_size), table

    def _anneal(
        self, observed: Array, betas: Array, seed: int, computes_weights: bool = False
    ) -> tuple[Array, Array]:
        """Run a chain for each row through `betas`. Return the final states and the AIS log weights."""
        row_count, row_flops = len(observed), 2 * estimate_row_flops(self.weights.shape)
        program = EnergyProgram.for_rows(row_count, FLOAT32, row_flops, self.n_jobs, len(betas))
        chains = SpinChains(
            program, program.copy_to_buffer(self.spin_weights), program.allocate_buffer(observed.shape[1])
        )
        block_log_weights = np.zeros((1, program.capacity))
        ladder = program.copy_to_buffer([1.0])
        program.append_call(
            tempering.anneal_chains, ladder, chains.betas, chains.negative_energies, block_log_weights
        )
        chains.append_sweeps(range(1))
        if computes_weights:
            chains.append_energy()
        states, log_weights = np.empty(observed.shape), np.empty(row_count)
        for block, run_block in program.iter_chain_blocks(row_count, len(betas), seed):
            block_size = len(observed[block])
            chains.observed[:block_size] = 2 * observed[block] - 1
            chains.betas[:], block_log_weights[:] = betas[0], 0
            run_block(lambda steps: betas[steps.astype(int)])
            states[block] = chains.states[:block_size] > 0
            log_weights[block] = block_log_weights[0, :block_size]
        return states, log_weights

    def _run_ais(self, observed: Array, chain_count: int, step_count: int, seed: int) -> Array:
        """Return (rows, chains) of log weights, whose exponentials estimate Σ exp(-E) over the free units."""
        betas = np.linspace(0, 1, step_count + 1)
        _, log_weights = self._anneal(
            observed.repeat(chain_count, axis=0), betas, seed, computes_weights=True
        )
        spin_energy_offset = float(self.bias.sum() / 2 + self.weights.sum() / 8)
        base_log_partition = math.log(2) * int(np.isnan(observed[0]).sum())
        return log_weights.reshape(-1, chain_count) + (spin_energy_offset + base_log_partition)

    def compute_log_partition(self, method: str, chain_count: int, step_count: int, seed: int) -> Estimate:
        """Return ln Z, by enumeration or by AIS."""
        all_free = self.append_free_hidden_units(np.empty((1, 0)))
        if enumeration.should_enumerate(method, len(self.bias), "ais"):
            _, table = next(self._iter_energy_tables(all_free))
            return Estimate(float(enumeration.softmax_in_place(table)[0]))
        return annealing.compute_forward_estimate(self._run_ais(all_free, chain_count, step_count, seed)[0])

    def compute_free_energy(self, X: Array, method: str, seed: int) -> Array:
        """Return -ln Σ exp(-E) over the hidden units: by enumeration if few or requested, or by AIS."""
        unique_rows, inverse = find_unique_rows(X == 1)
        observed = self.append_free_hidden_units(X[unique_rows])
        if method == "exact" or observed.shape[1] - X.shape[1] <= MAX_REPEATED_ENUMERATION_SIZE:
            tables = self._iter_energy_tables(observed)
            log_sums = np.concatenate([enumeration.softmax_in_place(table) for _, table in tables])
        else:
            log_weights = self._run_ais(observed, _ROW_CHAIN_COUNT, _ROW_STEP_COUNT, seed)
            log_sums = enumeration.softmax_in_place(log_weights) - math.log(_ROW_CHAIN_COUNT)
        energies: Array = -log_sums[inverse]
        return energies

    def sample(self, observed: Array, sample_count: int, method: str, step_count: int, seed: int) -> Array:
        """Return states of all units, conditioned on the single row of `observed`."""
        is_free = np.isnan(observed[0])
        states = np.broadcast_to(observed, (sample_count, observed.shape[1]))
        if not enumeration.should_enumerate(method, int(is_free.sum()), "gibbs"):
            betas = annealing.compute_annealed_fractions(np.arange(step_count), step_count)
            return self._anneal(states, betas, seed)[0]
        states = states.astype(float, order="C")
        _, table = next(self._iter_energy_tables(observed))
        states[:, is_free] = enumeration.sample_states(table[0], sample_count, seed)
        return states

    def impute(self, X: Array, method: str, step_count: int, seed: int) -> Array:
        """Impute each row's NaNs with their most probable values, or with those of a low-energy state."""
        unique_rows, inverse = find_unique_rows(np.isnan(X), X == 1)
        observed, imputed = self.append_free_hidden_units(X[unique_rows]), X[unique_rows].astype(float)
        visible_count, hidden_count = X.shape[1], observed.shape[1] - X.shape[1]
        missing_counts, needs_annealing = np.isnan(imputed).sum(axis=1), np.zeros(len(imputed), bool)
        for missing_count in np.unique(missing_counts).tolist():
            group_rows = np.flatnonzero(missing_counts == missing_count)
            if not enumeration.should_enumerate(
                method,
                missing_count + hidden_count,
                "gibbs",
                max_auto_unit_count=MAX_REPEATED_ENUMERATION_SIZE,
            ):
                needs_annealing[group_rows] = missing_count > 0
                continue
            for block, table in self._iter_energy_tables(observed[group_rows]):
                enumeration.softmax_in_place(table)
                best_states = table.reshape(len(table), -1, 2**missing_count).sum(axis=1).argmax(axis=1)
                columns = np.isnan(imputed[group_rows[block]]).nonzero()[1].reshape(len(table), missing_count)
                imputed[group_rows[block, None], columns] = enumeration.unpack_states(
                    best_states, missing_count
                )
        if needs_annealing.any():
            betas = np.append(
                annealing.compute_annealed_fractions(np.arange(step_count), step_count),
                np.geomspace(1, _FINAL_IMPUTATION_BETA, step_count // 5 + 1),
            )
            states, _ = self._anneal(observed[needs_annealing], betas, seed)
            imputed[needs_annealing] = states[:, :visible_count]
        return imputed.take(inverse, axis=0)
