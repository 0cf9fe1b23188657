"""Thread count tuning with simulated run times."""

import pytest

from netlet.network.thread_tuner import ThreadCountTuner

PASS_COUNT = 400_000


def simulate_training(tuner, seconds_per_pass):
    """Return the duration of `PASS_COUNT` passes, given the seconds per pass for each thread count."""
    elapsed_seconds, remaining_count = 0.0, PASS_COUNT
    while remaining_count > 0:
        thread_count, pass_count = tuner.plan_run(1000)
        seconds = pass_count * seconds_per_pass[thread_count]
        tuner.record_run(thread_count, pass_count, seconds)
        elapsed_seconds += seconds
        remaining_count -= pass_count
    return elapsed_seconds


@pytest.mark.parametrize("best_count", [1, 2, 4, 8])
def test_tuner_finds_fastest_thread_count_with_low_overhead(best_count):
    seconds_per_pass = {count: 1e-5 * max(count / best_count, best_count / count) for count in (1, 2, 4, 8)}
    optimal_seconds = PASS_COUNT * seconds_per_pass[best_count]
    assert simulate_training(ThreadCountTuner(8), seconds_per_pass) < 1.1 * optimal_seconds


def test_tuner_adapts_when_fastest_thread_count_changes():
    tuner = ThreadCountTuner(2)
    for seconds_per_pass in [{1: 2e-5, 2: 1e-5}, {1: 2e-5, 2: 6e-5}] * 2:
        optimal_seconds = PASS_COUNT * min(seconds_per_pass.values())
        assert simulate_training(tuner, seconds_per_pass) < 1.1 * optimal_seconds
