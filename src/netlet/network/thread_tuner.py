"""Choose the thread count by measuring run times. Results are bitwise identical for any thread count.

For short steps, the speedup from another core depends on the latency between the cores and on contention.
Both vary over time in a virtual machine, where two distant cores can be three times slower than one.
"""

TRIAL_LENGTH_DIVISOR = 8  # a trial run has this many times fewer passes than a full run
MIN_TRIAL_INTERVAL, MAX_TRIAL_INTERVAL = 2, 32  # full runs between trials
MIN_RUN_SECONDS = 5e-4  # the time of a shorter run is dominated by waking the threads
SLOWDOWN_TOLERANCE = 1.1  # a trial is due when the best count is this many times slower than the fastest


class ThreadCountTuner:
    """Runs with the fastest known thread count, and tries half or twice as many with exponential backoff."""

    def __init__(self, max_thread_count: int) -> None:
        self._candidate_counts = [max_thread_count >> shift for shift in range(max_thread_count.bit_length())]
        self._best_count = max_thread_count
        self._seconds_per_pass: dict[int, float] = {}  # the latest measurement for each thread count
        self._trial_interval = MIN_TRIAL_INTERVAL
        self._runs_until_trial = 1
        self._failed_trial_count = 0

    def plan_run(self, max_pass_count: int) -> tuple[int, int]:
        """Return the thread count and the number of passes for the next run."""
        if max_pass_count < TRIAL_LENGTH_DIVISOR:  # passes this long always benefit from all threads
            return self._candidate_counts[0], max_pass_count
        trial_pass_count = max_pass_count // TRIAL_LENGTH_DIVISOR
        if self._runs_until_trial > 0:
            return self._best_count, max_pass_count if self._seconds_per_pass else trial_pass_count
        best_index = self._candidate_counts.index(self._best_count)
        neighbors = [
            count for index, count in enumerate(self._candidate_counts) if abs(index - best_index) == 1
        ]
        return neighbors[self._failed_trial_count % len(neighbors)], trial_pass_count

    def record_run(self, thread_count: int, pass_count: int, seconds: float) -> None:
        """Update the best thread count and the trial schedule from the duration of a run."""
        if seconds < MIN_RUN_SECONDS or not pass_count:
            self._runs_until_trial = max(self._runs_until_trial, 1)
            return
        seconds_per_pass = self._seconds_per_pass[thread_count] = seconds / pass_count
        if thread_count == self._best_count:
            has_slowed = seconds_per_pass > SLOWDOWN_TOLERANCE * min(self._seconds_per_pass.values())
            self._runs_until_trial = 0 if has_slowed else self._runs_until_trial - 1
        elif seconds_per_pass < self._seconds_per_pass.get(self._best_count, 0.0):
            self._best_count = thread_count
            self._runs_until_trial = self._trial_interval = MIN_TRIAL_INTERVAL
        else:
            self._failed_trial_count += 1
            self._runs_until_trial = self._trial_interval = min(2 * self._trial_interval, MAX_TRIAL_INTERVAL)
