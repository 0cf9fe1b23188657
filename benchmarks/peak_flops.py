"""Measure the CPU's peak FLOP/s with independent multiply-adds on registers."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from netlet.kernels.compiler import entry_point
from netlet.kernels.matrix import Matrix
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import VECTOR_BITS, Scalar, Vector, fma, repeat

_ACCUMULATOR_COUNT = 12  # more than any CPU's number of multiply-add units times their latency
_ITERATION_COUNT = 20_000_000
_TRIAL_COUNT = 10


@formula
def _emit_fma_loop(x: Matrix, iteration_count: Scalar) -> None:
    """Repeatedly add the product of the last two rows of x to each of its other rows."""
    a, b = x.load(_ACCUMULATOR_COUNT, 0), x.load(_ACCUMULATOR_COUNT + 1, 0)

    def add_products(*accumulators: Vector) -> list[Vector]:
        return [fma(a, b, accumulator) for accumulator in accumulators]

    initial = [x.load(i, 0) for i in range(_ACCUMULATOR_COUNT)]
    for i, accumulator in enumerate(repeat(iteration_count, initial, add_products)):
        x.store(i, 0, accumulator)


@entry_point
def _run_fma_loop(x: Matrix, iteration_count: int) -> None:
    _emit_fma_loop(x, iteration_count)


def measure_peak_flops(thread_count: int) -> float:
    """Return the total float32 operations per second of `thread_count` threads, in the fastest trial."""
    lane_count = VECTOR_BITS // 32
    flop_count = 2 * lane_count * _ACCUMULATOR_COUNT * _ITERATION_COUNT * thread_count
    run_loop = _run_fma_loop.get_callable("float32")
    shape = thread_count, _ACCUMULATOR_COUNT + 2, lane_count
    buffers = np.random.default_rng(0).standard_normal(shape, np.float32)
    max_flops = 0.0
    with ThreadPoolExecutor(thread_count) as pool:
        for _ in range(_TRIAL_COUNT):
            start_time = time.perf_counter()
            list(pool.map(run_loop, buffers, [_ITERATION_COUNT] * thread_count))
            max_flops = max(max_flops, flop_count / (time.perf_counter() - start_time))
    return max_flops
