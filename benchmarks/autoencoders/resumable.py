"""Long runs that save a checkpoint after each stage, so that they can be paused and resumed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import netlet

EXIT_PAUSED = 3


@dataclass
class ResumableRunner:
    """Runs the stages of an experiment, and stores checkpoints and CPU times in `directory`."""

    directory: Path
    time_limit: float  # in seconds; no stage starts after it
    start_time: float = field(default_factory=time.perf_counter)

    def run_stages(
        self, name: str, stage_count: int, run_stage: Callable[[Any, int], Any]
    ) -> tuple[Any, float]:
        """Apply `model = run_stage(model, k)` for each k, from None; return the model and the CPU seconds."""
        self.directory.mkdir(parents=True, exist_ok=True)
        model_path = self.directory / f"{name}.netlet"
        log_path = self.directory / f"{name}.seconds"
        stage_times = [float(line) for line in log_path.read_text().split()] if log_path.exists() else []
        model = netlet.load(model_path) if stage_times else None
        for k in range(len(stage_times), stage_count):
            if time.perf_counter() - self.start_time > self.time_limit:
                print(f"Paused after {k} of {stage_count} stages of {name}; run the same command to resume")
                raise SystemExit(EXIT_PAUSED)
            cpu_start = time.process_time()
            model = run_stage(model, k)
            stage_times.append(time.process_time() - cpu_start)
            model.save(model_path)
            log_path.write_text("".join(f"{seconds:.2f}\n" for seconds in stage_times))
        return model, sum(stage_times)
