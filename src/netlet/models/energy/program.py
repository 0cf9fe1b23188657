"""Programs over data rows or Markov chains. They run in slices, so that Python can handle Ctrl-C."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from netlet.kernels import gather
from netlet.kernels.context import OptimizerParameters, TrainingCursor
from netlet.kernels.energy.gather import gather_sparse_rows
from netlet.kernels.energy.sampling import apply_sigmoid
from netlet.kernels.energy.sparse_gemm import apply_affine
from netlet.kernels.optimizers import WEIGHTS
from netlet.network.program import ALL_ROWS, Placeholder, Program
from netlet.network.state import NetworkState, Parameter, get_lane_count, round_up
from netlet.utils.parallel import resolve_thread_count
from netlet.utils.typing import Array

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")  # chains use float32, and scores use float64
# An aligned array of float32, float64 or uint8, or a validated CSR matrix without duplicates.
DataMatrix = Any

# Operation counts ("flops") are in multiply-adds.
# Rows or chains in one pass. For reproducibility it must not depend on the thread count.
_MAX_ROWS_PER_PASS = 256
_FLOPS_PER_SAMPLED_UNIT = 60
# The minimum for each thread in a pass, which covers its synchronization.
_MIN_THREAD_FLOPS_PER_PASS = 150_000
_MIN_THREAD_FLOPS_PER_RUN = 10_000_000  # the minimum for each thread in a run, which covers waking it
_FLOPS_PER_SLICE = 8e9  # between returns to Python; long enough for `ThreadCountTuner` to time reliably


def estimate_row_flops(weight_shape: tuple[int, ...]) -> int:
    """Return the operations to multiply one row by weights of `weight_shape`, and sample the units."""
    return math.prod(weight_shape) + _FLOPS_PER_SAMPLED_UNIT * sum(weight_shape) + 1000


def compute_column_sums(X: DataMatrix) -> Array:
    """Return the sum of each column, in float64."""
    if not isinstance(X, np.ndarray):
        return np.bincount(X.indices[: X.nnz], X.data[: X.nnz], X.shape[1])
    sums = np.zeros(X.shape[1])
    for start in range(0, len(X), 1024):  # float32 is faster, and accurate enough for this many rows
        sums += np.einsum("ij->j", X[start : start + 1024], dtype=np.result_type(X, np.float32))
    return sums


class EnergyProgram(Program):
    """A program that selects its thread count and slice length from its operation count."""

    def __init__(
        self,
        dtype: np.dtype[Any],
        capacity: int,
        row_flops: int,
        total_row_count: int,
        n_jobs: int | None,
        **context_fields: int,
    ) -> None:
        """The program will process about `total_row_count` rows, `capacity` in each pass."""
        max_thread_count = min(
            capacity,
            capacity * row_flops // _MIN_THREAD_FLOPS_PER_PASS,
            total_row_count * row_flops // _MIN_THREAD_FLOPS_PER_RUN,
        )
        super().__init__(dtype, capacity, resolve_thread_count(n_jobs, max_thread_count), **context_fields)
        self._csr_indices: list[Array] = []  # indptr and indices; a program reads at most one sparse matrix
        self.steps_per_slice = max(int(_FLOPS_PER_SLICE // ((capacity + 2) * row_flops)), 1)

    @classmethod
    def for_rows(
        cls, row_count: int, dtype: np.dtype[Any], row_flops: int, n_jobs: int | None, step_count: int = 1
    ) -> EnergyProgram:
        """Return a program that takes `step_count` steps on each of `row_count` rows or chains, in blocks."""
        capacity = min(row_count, _MAX_ROWS_PER_PASS, max(int(_FLOPS_PER_SLICE // row_flops), 16))
        return cls(dtype, capacity, row_flops, row_count * step_count, n_jobs)

    def copy_to_buffer(self, values: Any) -> Array:
        """Return a padded copy of a matrix, or of a vector as one row, for the kernels."""
        values = np.atleast_2d(values)
        buffer = self.allocate_buffer(values.shape[1], len(values))
        buffer[:] = values
        return buffer

    def append_row_selection(self, append_call: Callable[..., None] | None = None) -> Array:
        """Append a call that writes the row indices of each pass, and return its output buffer."""
        row_indices = self.allocate_buffer(self.capacity, 1, np.int64)
        (append_call or self.append_call)(gather.select_rows, ALL_ROWS, row_indices, 0)
        return row_indices

    def append_gather(
        self, X: DataMatrix, columns: slice = slice(0, None), append_call: Callable[..., None] | None = None
    ) -> Array:
        """Append calls that copy `columns` of each pass's rows of `X`, and return their output buffer."""
        append_call = append_call or self.append_call
        row_indices = self.append_row_selection(append_call)
        output = self.allocate_buffer(len(range(X.shape[1])[columns]))
        if isinstance(X, np.ndarray):
            append_call(gather.gather_rows, row_indices, X[:, columns], output, 0)
        else:
            if not self._csr_indices:
                self._csr_indices = [x.astype(np.int64, copy=False)[None] for x in (X.indptr, X.indices)]
            append_call(
                gather_sparse_rows, row_indices, *self._csr_indices, X.data[None], columns.start, output
            )
        return output

    def collect_outputs(self, output: Array, row_count: int, seed: int = 0) -> Array:
        """Finalize the program, run it once over `row_count` rows, and return each row's `output`."""
        result = np.empty((row_count, output.shape[1]), self.dtype)
        self.append_call(gather.write_outputs, output, result, Placeholder())
        self.finalize()
        self._run_steps(TrainingCursor(row_count, self.capacity, seed=seed), -(-row_count // self.capacity))
        return result

    def iter_chain_blocks(
        self, chain_count: int, step_count: int, seed: int
    ) -> Iterator[tuple[slice, Callable[..., None]]]:
        """Finalize the program, and yield each block's chains with a function that runs it on a schedule."""
        self.finalize()
        for block_index, start in enumerate(range(0, chain_count, self.capacity)):
            block_size = min(self.capacity, chain_count - start)
            cursor = TrainingCursor(block_size, block_size, seed=seed, step=block_index * step_count)
            yield slice(start, start + block_size), partial(self._run_steps, cursor, step_count)

    def _run_steps(
        self, cursor: TrainingCursor, step_count: int, get_rates: Callable[[Array], Array] = np.zeros_like
    ) -> None:
        """Take `step_count` steps of sampling or inference, to which no training callback applies."""
        stepper = ProgramStepper(self, cursor, get_rates)
        while stepper.step_count < step_count:
            stepper.advance_to(step_count, step_count)


class ProgramStepper:
    """Runs a finalized program in slices. `get_rates` maps step indices, from 0, to the kernels' rate."""

    loss = None
    step_count = 0

    def __init__(
        self,
        program: EnergyProgram,
        cursor: TrainingCursor,
        get_rates: Callable[[Array], Array],
        optimizer_parameters: OptimizerParameters | None = None,
    ) -> None:
        self.program, self.first_step, self.get_rates = program, cursor.step, get_rates
        program.set_cursor(cursor, optimizer_parameters)

    def advance_to(self, step: int, total_steps: int) -> None:
        stop_step = min(self.step_count + self.program.steps_per_slice, step)
        steps = np.arange(self.step_count, stop_step, dtype=float)
        self.program.run(len(steps), self.first_step + step, self.get_rates(steps)[None])
        self.step_count = self.program.cursor.step - self.first_step


def propagate_layers(
    X: DataMatrix, *layers: tuple[Array, Array], n_jobs: int | None, applies_sigmoid: bool = True
) -> Array:
    """Apply σ(x W + b), or x W + b without `applies_sigmoid`, for each (W, b) in turn, in X's precision."""
    row_flops = sum(estimate_row_flops(weights.shape) for weights, _ in layers)
    program = EnergyProgram.for_rows(
        X.shape[0], FLOAT32 if X.dtype == FLOAT32 else FLOAT64, row_flops, n_jobs
    )
    y = program.append_gather(X)
    for weights, bias in layers:
        x, y = y, program.allocate_buffer(len(bias))
        program.append_call(apply_affine, x, program.copy_to_buffer(weights), program.copy_to_buffer(bias), y)
        if applies_sigmoid:
            program.append_call(apply_sigmoid, y)
    return program.collect_outputs(y, X.shape[0])


class ParameterMatrices:
    """Trainable parameters for `kernels.optimizers`, stored as row-major matrices with padded rows."""

    def __init__(self, *initial_values: Array) -> None:
        self._shapes = [value.shape for value in initial_values]
        lane_count = get_lane_count(FLOAT32)
        sizes = [row_count * round_up(column_count, lane_count) for row_count, column_count in self._shapes]
        self.state = NetworkState([Parameter("matrix", (size,)) for size in sizes], FLOAT32)
        self.flat_views = [block.get_view(self.state.weights)[None] for block in self.state.parameter_slices]
        for matrix, value in zip(self.get_matrices(WEIGHTS), initial_values, strict=True):
            matrix[:] = value

    def get_matrices(self, buffer_index: int) -> list[Array]:
        """Return a view of each matrix in one buffer: WEIGHTS, GRADIENT, FIRST_MOMENT or SECOND_MOMENT."""
        return [
            block.get_view(self.state.buffers[buffer_index]).reshape(row_count, -1)[:, :column_count]
            for block, (row_count, column_count) in zip(
                self.state.parameter_slices, self._shapes, strict=True
            )
        ]
