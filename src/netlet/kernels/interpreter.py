"""The interpreter: it executes a program of kernel calls once for each pass over the data, on many threads.

A program is divided into phases, and a phase into one task for each thread. A thread runs its task, and then
steals any task that has not been started. A thread that is slow or descheduled therefore delays the others
by at most one task.
"""

from __future__ import annotations

import math
import sys

from numba import types

from netlet.kernels import vectors
from netlet.kernels.compiler import entry_point, kernel
from netlet.kernels.context import KernelContext, get_context, partition_range
from netlet.kernels.matrix import Float64Matrix, Int64Matrix, Matrix, SourceMatrix
from netlet.kernels.optimizers import ADAM
from netlet.kernels.tracing import call_kernel, formula, store_view
from netlet.kernels.vectors import Scalar, advance_pointer, swap_float_mode

# The columns of a program, which has one row for each kernel call.
KERNEL_ADDRESS = 0
PHASE_END = 1  # in the first row of a phase, the first row of the next phase
FIRST_ARGUMENT = 2
PROGRAM_COLUMN_COUNT = 10

# The columns of `task_counters`, which has one row for each rank. They are on separate cache lines.
LAST_CLAIMED_PHASE = 0
LAST_COMPLETED_PHASE = 16
TASK_COUNTER_COLUMN_COUNT = 32

# An x86 MXCSR value. Adam's moments for dead units decay into denormals, which cost 100 cycles each.
_FLUSH_DENORMALS = 0x9FC0
_SPINS_BEFORE_STEALING = 64
_SPINS_BEFORE_YIELDING = 512


@formula
def _execute_call(program: Int64Matrix, row: Scalar, context: KernelContext) -> None:
    """Call the kernel in a row of `program`. Each argument is one word, and surplus words are ignored."""
    arguments = (program[row, j] for j in range(FIRST_ARGUMENT, PROGRAM_COLUMN_COUNT))
    call_kernel(program[row, KERNEL_ADDRESS], context, *arguments)


@formula
def _claim_task(task_counters: Int64Matrix, rank: Scalar, phase_index: Scalar) -> Scalar:
    """Try to claim task `rank` of the phase atomically, and return whether this thread succeeded."""
    counter = advance_pointer(task_counters.data, rank * TASK_COUNTER_COLUMN_COUNT + LAST_CLAIMED_PHASE)
    return vectors.compare_and_swap(counter, phase_index - 1, phase_index)


@formula
def _complete_task(task_counters: Int64Matrix, rank: Scalar, phase_index: Scalar) -> None:
    counter = advance_pointer(task_counters.data, rank * TASK_COUNTER_COLUMN_COUNT + LAST_COMPLETED_PHASE)
    vectors.store_release(counter, phase_index)


@formula
def _get_completed_phase(task_counters: Int64Matrix, rank: Scalar) -> Scalar:
    counter = advance_pointer(task_counters.data, rank * TASK_COUNTER_COLUMN_COUNT + LAST_COMPLETED_PHASE)
    return vectors.load_acquire(counter)


@formula
def _back_off(spin_count: Scalar) -> None:
    """Pause in a spin loop, and after a long wait yield to the operating system's scheduler."""
    vectors.pause()
    with vectors.if_then(spin_count > _SPINS_BEFORE_YIELDING):
        vectors.call_function("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32)


@kernel
def execute_calls(context: KernelContext, program: Int64Matrix) -> None:
    """Call each kernel in `program`, which may be a slice of a larger program."""
    for row in range(program.row_count):
        _execute_call(program, row, context)


@kernel
def _run_phase(context: KernelContext, phase: Int64Matrix, task_counters: Int64Matrix) -> None:
    """Run this thread's task and any unclaimed tasks, and return when all tasks of the phase are complete."""
    context.phase_index += 1
    rank = context.thread_index
    for _ in range(context.thread_count):
        spin_count = 0
        while _get_completed_phase(task_counters, rank) < context.phase_index:
            is_local_task = rank == context.thread_index
            if spin_count == (0 if is_local_task or context.is_stealing else _SPINS_BEFORE_STEALING):
                is_claimed = _claim_task(task_counters, rank, context.phase_index)
                if not is_local_task:
                    context.is_stealing = is_claimed
                if is_claimed:
                    context.rank = rank
                    start, stop = partition_range(context.row_count, 1, rank, context.thread_count)
                    context.row_start, context.row_stop = start, stop
                    execute_calls(context, phase)
                    _complete_task(task_counters, rank, context.phase_index)
                    break
            _back_off(spin_count)
            spin_count += 1
        rank = rank + 1 if rank + 1 < context.thread_count else 0


@entry_point
def run_program(
    context_address: int,
    program: Int64Matrix,
    task_counters: Int64Matrix,
    learning_rates: Float64Matrix,
    max_pass_count: int,
    stop_step: int,
) -> int:
    """Run from the context's position to `stop_step`, but for at most `max_pass_count` passes.

    Return 1 if a NaN or an infinity was gathered, and otherwise 0. `task_counters` has a row of zeros for
    each participating thread. Row 0 of `learning_rates` has a value for each step of this run, and its last
    value applies to any further steps. An optional row 1 has each step's `l2_penalty`.
    """
    context: KernelContext = get_context(context_address)
    previous_float_mode = swap_float_mode(_FLUSH_DENORMALS)
    first_step = context.step
    context.has_nonfinite_input = context.pass_index = context.phase_index = 0
    context.rank = context.row_start = 0
    context.thread_count = task_counters.row_count
    while context.pass_index < max_pass_count and context.step < stop_step:
        remaining_rows = context.epoch_row_count - (context.position - context.batch_offset)
        if context.online:  # blocks start at fixed positions, because the rounding depends on their bounds
            block_size = context.capacity - context.position % context.capacity
            batch_row_count = step_count = min(block_size, remaining_rows, stop_step - context.step)
        else:
            batch_row_count = min(context.batch_size, remaining_rows)
            step_count = int(batch_row_count - context.batch_offset <= context.capacity)
        context.batch_row_count, context.row_count = (
            batch_row_count,
            min(context.capacity, batch_row_count - context.batch_offset),
        )
        context.is_first_pass, context.is_last_pass = context.batch_offset == 0, step_count > 0
        context.run_step, context.ends_run = (
            context.step - first_step,
            context.pass_index + 1 == max_pass_count or context.step + step_count == stop_step,
        )
        rate_index = min(context.run_step, learning_rates.column_count - 1)
        context.learning_rate, context.l2_penalty, context.clip_factor = (
            learning_rates[0, rate_index],
            learning_rates[1, rate_index] if learning_rates.row_count > 1 else 0.0,
            1.0,
        )
        if context.update_rule == ADAM:
            second_moment_bias = context.second_moment_decay ** (context.optimizer_step + 1.0)
            context.epsilon_correction = math.sqrt(1.0 - second_moment_bias)
            context.rate_correction = context.epsilon_correction / (
                1.0 - context.momentum ** (context.optimizer_step + 1.0)
            )

        if context.thread_count == 1:
            context.row_stop = context.row_count
            execute_calls(context, program)
        else:
            row = 0
            while row < program.row_count:
                _run_phase(context, program[row : program[row, PHASE_END], :], task_counters)
                row = program[row, PHASE_END]

        context.pass_index += 1
        context.position += context.row_count
        context.batch_offset = 0 if step_count else context.batch_offset + context.row_count
        context.step += step_count
        context.optimizer_step += step_count
        if context.position == context.epoch_row_count:
            context.position = 0
            context.epoch += 1
    swap_float_mode(previous_float_mode)
    return context.has_nonfinite_input


@entry_point
def bind_argument(address: int, x: SourceMatrix) -> None:
    """Point the program argument whose matrix descriptor is at `address` to the array x."""
    store_view(address, x)


@entry_point
def run_single_pass(
    context_address: int, program: Int64Matrix, x_address: int, out_address: int, x: SourceMatrix, out: Matrix
) -> int:
    """Bind x and `out` and run one pass, so that a small prediction takes a single call from Python.

    Return 0 on success, and 1 if x has no rows, has unsupported strides, or contains a NaN or an infinity.
    """
    if x.row_count == 0:
        return 1
    context: KernelContext = get_context(context_address)
    store_view(x_address, x)
    store_view(out_address, out)
    context.epoch_row_count = context.row_count = context.row_stop = x.row_count
    context.has_nonfinite_input = 0
    previous_float_mode = swap_float_mode(_FLUSH_DENORMALS)
    execute_calls(context, program)
    swap_float_mode(previous_float_mode)
    return context.has_nonfinite_input
