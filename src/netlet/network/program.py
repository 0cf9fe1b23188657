"""A program: a table of kernel addresses and arguments, which a compiled interpreter executes.

One execution of the table is a pass. Its calls are grouped into phases, which are separated by barriers.
A task is the part of a phase that one thread executes.
"""

import struct
from enum import Enum
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from netlet.kernels import interpreter
from netlet.kernels.compiler import Kernel
from netlet.kernels.context import CONTEXT_DTYPE, OptimizerParameters, TrainingCursor
from netlet.kernels.gemm import QUEUE_HEADER_SIZE
from netlet.kernels.matrix import SourceMatrix
from netlet.network.state import CACHE_LINE_BYTES, allocate_aligned, get_lane_count, round_up
from netlet.network.thread_tuner import ThreadCountTuner
from netlet.utils.parallel import run_parallel
from netlet.utils.typing import Array

NO_LEARNING_RATES = np.zeros((1, 1))
ALL_ROWS = np.zeros((1, 0), np.int64)  # `gather.select_rows` takes an empty index array to mean all rows

# The binary layouts of the first two groups of fields in a kernel context.
_CURSOR_STRUCT = struct.Struct(f"{len(TrainingCursor._fields)}q")
_OPTIMIZER_STRUCT = struct.Struct(f"q{len(OptimizerParameters._fields) - 1}d")


class SyncMode(Enum):
    """The memory that the tasks of a kernel access, which determines where barriers are required."""

    ROW_LOCAL = "only the task's rows of the batch; consecutive calls share a phase"
    BARRIER = "any memory; the call has a barrier before and after it"
    DISJOINT = "any memory that adjacent calls in this mode do not write; consecutive calls share a phase"


class PackedMatrix(NamedTuple):
    """A matrix stored as consecutive column panels. Kernels receive it as `PanelMatrix`."""

    data: Array
    row_count: int
    column_count: int
    panel_width: int  # columns per panel


class Placeholder:
    """A matrix argument that is bound later, and may be rebound between runs. Unbound, it has no rows."""

    def __init__(self) -> None:
        self.descriptor = np.zeros(5, np.int64)  # data address, shape, and strides in elements
        self.address = self.descriptor.ctypes.data
        self.array: Array | None = None  # keeps the bound array alive
        # The calls that take it as a `SourceMatrix`, and are therefore specialized for its dtype.
        self.generic_calls: list[tuple[int, Kernel]] = []
        self.dtype: np.dtype[Any] | None = None
        self.write_descriptor: Any = None  # compiled for `dtype`


class Program:
    """The kernel calls of one pass, and their buffers for up to `capacity` rows.

    `context_fields` are the initial values of `KernelContext` fields, for every thread.
    """

    def __init__(self, dtype: np.dtype[Any], capacity: int, n_threads: int, **context_fields: int) -> None:
        self.dtype = dtype
        self.lane_count = get_lane_count(dtype)
        self.capacity = capacity
        self.thread_count = n_threads
        self._calls: list[list[int]] = []
        self._phase_starts: list[int] = []  # the index of the first call of each phase
        self._current_sync_mode = SyncMode.BARRIER
        self._keep_alive: list[Any] = []  # objects whose addresses are in the call table
        self._scratch, self._scratch_size = Placeholder(), 0
        self._contexts = allocate_aligned((n_threads,), CONTEXT_DTYPE)
        thread_fields = {"capacity": capacity, "thread_count": n_threads, "thread_index": range(n_threads)}
        for name, value in (thread_fields | context_fields).items():
            self._contexts[name] = value
        self._prefetch_queues = self.allocate_buffer(
            QUEUE_HEADER_SIZE + max(2 * capacity, CACHE_LINE_BYTES), n_threads, np.int64
        )
        self._contexts["queue_address"] = [queue.ctypes.data for queue in self._prefetch_queues]
        self.context_addresses = [self._contexts[index:].ctypes.data for index in range(n_threads)]
        self._context_bytes = self._contexts.view(np.uint8).data
        self._task_counters = allocate_aligned((n_threads, interpreter.TASK_COUNTER_COLUMN_COUNT), np.int64)
        self._tuner = ThreadCountTuner(n_threads)
        self._interpret = interpreter.run_program.get_callable("float32")

    def allocate_buffer(self, column_count: int, row_count: int | None = None, dtype: Any = None) -> Array:
        """Allocate a zeroed matrix with padded rows. `row_count` defaults to the capacity."""
        shape = self.capacity if row_count is None else row_count, self.get_padded_stride(column_count, dtype)
        return allocate_aligned(shape, dtype or self.dtype)[:, :column_count]

    def get_padded_stride(self, column_count: int, dtype: Any = None) -> int:
        """Return the length of a padded row in elements.

        A long row spans an odd number of cache lines, so that a column is spread over all cache sets.
        """
        dtype = np.dtype(dtype or self.dtype)
        stride = round_up(column_count, get_lane_count(dtype))
        line_size = CACHE_LINE_BYTES // dtype.itemsize
        if stride <= 4 * line_size:
            return int(stride)
        line_count = round_up(stride, line_size) // line_size
        return int((line_count | 1) * line_size)

    def reserve_scratch(self, min_size: int) -> Placeholder:
        """Return the scratch matrix that all kernels share, with a row of `min_size` elements per task."""
        self._scratch_size = max(self._scratch_size, min_size)
        return self._scratch

    def append_call(self, kernel: Kernel, *arguments: Any, sync_mode: SyncMode = SyncMode.ROW_LOCAL) -> None:
        """Append the call `kernel(context, *arguments)`.

        An argument is a 2-D array, a `PackedMatrix`, a `Placeholder` or a number. Trailing integer arguments
        may be omitted, and default to 0.
        """
        source_dtype = None
        for argument, annotation in zip(arguments, kernel.annotations[1 : 1 + len(arguments)], strict=True):
            if annotation != SourceMatrix.__name__:  # kernel annotations are strings
                continue
            if isinstance(argument, Placeholder):
                argument.generic_calls.append((len(self._calls), kernel))
            else:
                source_dtype = argument.dtype.name
        words = [kernel.get_address(self.dtype.name, source_dtype), 0, *map(self._encode_argument, arguments)]
        if sync_mode is not self._current_sync_mode or sync_mode is SyncMode.BARRIER:
            self._phase_starts.append(len(self._calls))
        self._calls.append(words + [0] * (interpreter.PROGRAM_COLUMN_COUNT - len(words)))
        self._current_sync_mode = sync_mode

    @property
    def call_count(self) -> int:
        """The number of calls appended so far."""
        return len(self._calls)

    def repeat_calls(self, indices: range) -> None:
        """Append copies of the calls at `indices`, which must follow a call in the current sync mode."""
        offset = len(self._calls) - indices.start
        phase_starts = [index + offset for index in self._phase_starts if index in indices]
        self._calls += self._calls[indices.start : indices.stop]
        if phase_starts:
            self._phase_starts += phase_starts
            self.end_phase()

    def end_phase(self) -> None:
        """Insert a barrier, so that the next call starts after all earlier calls have finished."""
        self._current_sync_mode = SyncMode.BARRIER

    def _encode_argument(self, argument: Any) -> int:
        """Return a 64-bit word: an integer, the bits of a float, or the address of a matrix descriptor."""
        if isinstance(argument, float):
            return int(np.float64(argument).view(np.int64))
        if isinstance(argument, Placeholder):
            self._keep_alive.append(argument)
            return argument.address
        if isinstance(argument, PackedMatrix):
            descriptor = np.array([argument.data.ctypes.data, *argument[1:]], np.int64)
        elif isinstance(argument, np.ndarray):
            strides = [stride // argument.itemsize for stride in argument.strides]
            descriptor = np.array([argument.ctypes.data, *argument.shape, *strides], np.int64)
        else:
            return int(argument)
        self._keep_alive += argument, descriptor
        return descriptor.ctypes.data

    def finalize(self) -> None:
        """Build the call table, and allocate the scratch matrix."""
        self.call_table = np.array(self._calls, np.int64)
        self.call_table[self._phase_starts, interpreter.PHASE_END] = [
            *self._phase_starts[1:],
            len(self._calls),
        ]
        self.bind(
            self._scratch,
            self.allocate_buffer(round_up(self._scratch_size + 1, CACHE_LINE_BYTES), self.thread_count),
        )

    def bind(self, placeholder: Placeholder, array: Array) -> None:
        """Bind `placeholder` to a 2-D array whose strides are multiples of its item size."""
        if array.dtype is not placeholder.dtype:
            placeholder.write_descriptor = interpreter.bind_argument.get_callable(array.dtype.name)
            for call_index, kernel in placeholder.generic_calls:
                self.call_table[call_index, interpreter.KERNEL_ADDRESS] = kernel.get_address(
                    self.dtype.name, array.dtype.name
                )
            placeholder.dtype = array.dtype
        placeholder.array = array
        placeholder.write_descriptor(placeholder.address, array)

    def set_cursor(self, cursor: TrainingCursor, rule: OptimizerParameters | None = None) -> None:
        """Write the cursor and, if given, the optimizer parameters to the context of every thread."""
        for offset in range(0, self.thread_count * CONTEXT_DTYPE.itemsize, CONTEXT_DTYPE.itemsize):
            _CURSOR_STRUCT.pack_into(self._context_bytes, offset, *cursor)
            if rule:
                _OPTIMIZER_STRUCT.pack_into(self._context_bytes, offset + _CURSOR_STRUCT.size, *rule)

    @property
    def cursor(self) -> TrainingCursor:
        """The current position in the data."""
        return TrainingCursor._make(_CURSOR_STRUCT.unpack_from(self._context_bytes))

    def run(self, max_pass_count: int, stop_step: int, learning_rates: Array = NO_LEARNING_RATES) -> bool:
        """Execute up to `max_pass_count` passes, stopping at `stop_step`.

        Return False if a gathered input was NaN or infinite.
        """
        if self.thread_count == 1:
            return not self._interpret(
                self.context_addresses[0],
                self.call_table,
                self._task_counters,
                learning_rates,
                max_pass_count,
                stop_step,
            )
        n_threads, pass_count = self._tuner.plan_run(max_pass_count)
        self.set_cursor(self.cursor)  # the cursor of a thread that was idle in the last run is stale
        self._task_counters.fill(0)
        arguments = self.call_table, self._task_counters[:n_threads], learning_rates, pass_count, stop_step
        start_time = perf_counter()
        invalid_input_flags = run_parallel(
            [partial(self._interpret, address, *arguments) for address in self.context_addresses[:n_threads]]
        )
        self._tuner.record_run(n_threads, int(self._contexts["pass_index"][0]), perf_counter() - start_time)
        return not any(invalid_input_flags)
