"""Measure the fixed overhead of a call of `Network.fit`."""

import numpy as np

import netlet
from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.timing import make_job, time_jobs

CALL_COUNT, ROWS_PER_CALL = 500, 100
MAX_CALL_OVERHEAD_SECONDS = 20e-6


def main(command: Command) -> None:
    """Time a 1-5-1 network on noisy sine data, passed in many small `fit` calls and in a single call."""
    repeats = command.add_repeats().parse_arguments().repeats
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (CALL_COUNT * ROWS_PER_CALL, 1)).astype(np.float32)
    T = np.sin(X) + rng.normal(0, 0.1, X.shape).astype(np.float32)
    layers = [netlet.Dense(5, "sigmoid"), netlet.Dense(1, "identity")]
    net = netlet.Network(layers, input_shape=1, loss="squared_error", random_state=0)
    optimizer = netlet.SGD(0.1)

    def fit_chunks(chunks: list[tuple[np.ndarray, np.ndarray]]) -> None:
        for x, t in chunks:
            net.fit(x, t, optimizer=optimizer, batch_size=1, epochs=1, shuffle=True)

    chunks = list(zip(np.split(X, CALL_COUNT), np.split(T, CALL_COUNT), strict=True))
    jobs = {"many": make_job(lambda: fit_chunks(chunks)), "one": make_job(lambda: fit_chunks([(X, T)]))}
    many_calls_seconds, single_call_seconds = time_jobs(jobs, repeats).values()
    max_seconds = 2 * single_call_seconds + CALL_COUNT * MAX_CALL_OVERHEAD_SECONDS
    markdown.print_header(
        f"Short calls of `fit` on sine data: ms for {len(X):,} rows",
        *[
            f"{CALL_COUNT} calls",
            "One call",
            f"Limit: 2 × one call + {MAX_CALL_OVERHEAD_SECONDS * 1e6:.0f} µs per call",
        ],
        *["Ratio", "Target", "Met"],
    )
    markdown.print_row(
        many_calls_seconds * 1e3,
        single_call_seconds * 1e3,
        max_seconds * 1e3,
        *markdown.format_cost_ratio(many_calls_seconds / max_seconds, 1),
    )
