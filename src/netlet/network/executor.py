"""Choose the capacity and thread count of a network's programs, and pool them for concurrent callers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from netlet.kernels import interpreter
from netlet.kernels.context import OptimizerParameters
from netlet.network import online
from netlet.network.architecture import NetworkArchitecture
from netlet.network.builder import (
    MODE_ACTIVATIONS,
    MODE_GRADIENTS,
    MODE_INPUT_GRADIENTS,
    MODE_LOSS,
    MODE_OUTPUTS,
    MODE_STEP,
    ProgramSpec,
)
from netlet.network.dataset import ArrayDataset
from netlet.network.input_gradients import InputGradientProgram
from netlet.network.network_program import NetworkProgram
from netlet.network.preconditioners import MatrixRule
from netlet.network.state import NetworkState
from netlet.utils.parallel import resolve_thread_count
from netlet.utils.typing import Array

# A larger batch is accumulated over several passes. These limits determine the order of summation, so they
# must not depend on the thread count.
MAX_PASS_ROWS = 1024
MAX_PASS_ACTIVATIONS = 2**24  # elements

PREDICTION_ROWS_PER_THREAD = 96  # in one pass
MIN_PASS_FLOPS_PER_THREAD = 250_000  # amortizes a thread's synchronization at the end of each phase
MIN_CALL_FLOPS_PER_THREAD = 10_000_000  # amortizes waking a thread
MAX_CACHED_SPECS = 8
_UPDATE_COST_IN_ROWS = 4  # a parameter update costs about as much as this many rows
_NO_SCALING = np.zeros((0, 0))


class Executor:
    """Builds, caches and runs the programs of one network."""

    def __init__(self, architecture: NetworkArchitecture, state: NetworkState) -> None:
        self.architecture = architecture
        self.state = state
        self.requires_single_pass = any(layer.requires_single_pass for layer in architecture.layers)
        activation_count = sum(map(math.prod, architecture.shapes))
        self.max_pass_rows = max(min(MAX_PASS_ROWS, MAX_PASS_ACTIVATIONS // activation_count), 1)
        max_single_thread_rows = max(2 * MIN_CALL_FLOPS_PER_THREAD // architecture.flop_count, 1)
        self.max_fast_path_rows = min(PREDICTION_ROWS_PER_THREAD, self.max_pass_rows, max_single_thread_rows)
        self._online_capacity = online.get_capacity(architecture, state.buffers.dtype)
        self._idle_programs: dict[ProgramSpec, list[NetworkProgram]] = {}

    def make_spec(
        self, mode: int, dataset: ArrayDataset, n_jobs: int | None, training: bool = False
    ) -> ProgramSpec:
        """Return the specification of a program that processes `dataset` as one batch."""
        row_count = dataset.row_count
        capacity = self._choose_capacity(row_count, training)
        flops_per_row = self.architecture.flop_count * (3 if mode >= MODE_GRADIENTS else 1)
        if mode == MODE_INPUT_GRADIENTS:
            flops_per_row *= 1 + math.prod(self.architecture.shapes[-1])
        n_threads = self._choose_thread_count(n_jobs, flops_per_row, capacity, row_count)
        if mode < MODE_LOSS:
            capacity = PREDICTION_ROWS_PER_THREAD * n_threads * (2 if n_threads > 1 else 1)
            return ProgramSpec(mode, min(capacity, self.max_pass_rows), n_threads)
        return ProgramSpec(
            mode, capacity, n_threads, training, False, dataset.has_labels, dataset.sample_weights is not None
        )

    def make_training_spec(
        self,
        dataset: ArrayDataset,
        n_jobs: int | None,
        batch_size: int,
        epoch_count: int,
        rule: OptimizerParameters,
        matrix_rule: MatrixRule | None = None,
    ) -> ProgramSpec:
        """Return the specification of a program that takes optimizer steps on batches of `dataset`."""
        is_online = batch_size == 1 and self._online_capacity > 0 and online.is_plain_sgd(rule)
        capacity = self._online_capacity if is_online else self._choose_capacity(batch_size, training=True)
        n_threads = self._choose_thread_count(
            n_jobs,
            3 * self.architecture.flop_count,
            capacity + _UPDATE_COST_IN_ROWS,
            dataset.row_count * epoch_count,
        )
        has_weights = dataset.sample_weights is not None
        is_single_pass = batch_size <= capacity
        is_clipped = rule.clip_norm > 0
        return ProgramSpec(
            MODE_STEP,
            capacity,
            n_threads,
            True,
            True,
            dataset.has_labels,
            has_weights,
            is_single_pass,
            is_clipped,
            is_online,
            matrix_rule,
        )

    def _choose_capacity(self, batch_size: int, training: bool) -> int:
        if batch_size < self.max_pass_rows or (training and self.requires_single_pass):
            return batch_size
        return self.max_pass_rows

    @staticmethod
    def _choose_thread_count(n_jobs: int | None, flops_per_row: int, pass_rows: int, total_rows: int) -> int:
        max_useful_count = min(
            pass_rows * flops_per_row // MIN_PASS_FLOPS_PER_THREAD,
            total_rows * flops_per_row // MIN_CALL_FLOPS_PER_THREAD,
        )
        return resolve_thread_count(n_jobs, max_useful_count)

    def acquire(self, spec: ProgramSpec) -> NetworkProgram:
        """Take a program for exclusive use from the pool, or build one.

        A program whose run raises an exception is not released, so the pool never contains a partial run.
        """
        try:
            return self._idle_programs[spec].pop()
        except LookupError:
            pass
        program_class = InputGradientProgram if spec.mode == MODE_INPUT_GRADIENTS else NetworkProgram
        return program_class(self.architecture, self.state, spec)

    def release(self, program: NetworkProgram) -> None:
        """Return a program to the pool. The pool is cleared before it exceeds `MAX_CACHED_SPECS`."""
        program.unbind_arrays()
        if program.spec not in self._idle_programs and len(self._idle_programs) >= MAX_CACHED_SPECS:
            self._idle_programs = {}
        self._idle_programs.setdefault(program.spec, []).append(program)

    def run_full_batch(self, spec: ProgramSpec, dataset: ArrayDataset, **cursor_fields: int) -> float:
        """Return the mean loss over `dataset`. `MODE_GRADIENTS` also fills the state's gradient buffer."""
        program = self.acquire(spec)
        loss = program.run_full_batch(dataset, **cursor_fields)
        self.release(program)
        return loss

    def compute_outputs(
        self,
        mode: int,
        dataset: ArrayDataset,
        n_jobs: int | None,
        dtype: Any = None,
        scaling: Array = _NO_SCALING,
    ) -> list[Array]:
        """Return the output of the last layer, or with `MODE_ACTIVATIONS` of every layer.

        Each array has shape (rows, elements) and the given `dtype`, float32 or float64. `scaling` is a padded
        matrix with a center and a factor for each output y; the result is then y / factor + center.
        """
        shapes = self.architecture.shapes[1 if mode == MODE_ACTIVATIONS else -1 :]
        dtype = dtype or self.state.buffers.dtype
        results = [np.empty((dataset.row_count, math.prod(shape)), dtype) for shape in shapes]
        self._fill_outputs(mode, dataset, n_jobs, results, scaling)
        return results

    def compute_input_gradients(self, dataset: ArrayDataset, n_jobs: int | None) -> Array:
        """Return the derivative of each output by each input, with shape (rows, outputs, inputs)."""
        input_count, output_count = (math.prod(self.architecture.shapes[index]) for index in (0, -1))
        gradients = np.empty((dataset.row_count, output_count, input_count), self.state.buffers.dtype)
        self._fill_outputs(MODE_INPUT_GRADIENTS, dataset, n_jobs, list(gradients.swapaxes(0, 1)), _NO_SCALING)
        return gradients

    def _fill_outputs(
        self, mode: int, dataset: ArrayDataset, n_jobs: int | None, results: list[Array], scaling: Array
    ) -> None:
        """Run the program of `mode`, which writes each of its outputs to one matrix of `results`."""
        spec = self.make_spec(mode, dataset, n_jobs)
        if dataset.row_count:
            program = self.acquire(spec)
            program.bind(program.scaling, scaling)
            for placeholder, result in zip(program.outputs, results, strict=True):
                program.bind(placeholder, result)
            program.run_full_batch(dataset)
            self.release(program)

    def build_fast_predictor(self, input_dtype: np.dtype[Any]) -> Callable[[Array, Array], int]:
        """Return `predict(X, out)` for at most `max_fast_path_rows` rows of `input_dtype`.

        The function is one call of compiled code. It returns 0 on success, and is not thread-safe.
        """
        program = NetworkProgram(
            self.architecture, self.state, ProgramSpec(MODE_OUTPUTS, self.max_fast_path_rows, 1)
        )
        program.bind(program.inputs, np.empty((0, 0), input_dtype))
        predictor = partial(
            interpreter.run_single_pass.get_callable(program.dtype.name, input_dtype.name),
            program.context_addresses[0],
            program.call_table,
            program.inputs.address,
            program.outputs[0].address,
        )
        vars(predictor)["program"] = program  # keeps alive the memory that the call table points to
        return predictor
