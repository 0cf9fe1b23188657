"""Joint training of one member configuration on all folds, with snapshots at geometrically spaced steps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from netlet.distributed.strategies import Strategy
from netlet.models.table.member import Member
from netlet.models.table.member_trainer import compute_learning_rates
from netlet.models.table.snapshot_selection import LOGIT_SCALES, FoldScorer, SnapshotSelection
from netlet.training.callbacks import ScheduleTimeLimit
from netlet.training.trainer import Callback, StopReason, TrainingRun, run_training
from netlet.utils.parallel import parallel_map
from netlet.utils.typing import Array, IndexArray

FIRST_SNAPSHOT_STEP = 16
SNAPSHOT_GROWTH_FACTOR = 1.4  # the ratio between the steps of consecutive snapshots
WEIGHT_SAMPLE_COUNT = 4  # weight vectors that are averaged for a snapshot
SELECTION_SNAPSHOTS = (3, 5, 7)  # at which the masked features are tested again


class CrossValidationTrainer:
    """A stepper that advances one member for each fold in lockstep, and selects their snapshots jointly."""

    def __init__(self, members: Sequence[Member], scorer: FoldScorer, thread_count: int) -> None:
        self.members, self.scorer, self.thread_count = members, scorer, thread_count
        self.selections = [SnapshotSelection()] * scorer.partition_count
        self.selections.append(SnapshotSelection(is_for_ensemble=len(members) > 1))
        # For each selected snapshot, the outputs on each fold's validation rows.
        self.validation_outputs: dict[int, Sequence[Array]] = {}
        self.total_steps = members[0].trainer.planned_step_count
        self.last_snapshot = self.last_snapshot_step = 0
        self.weight_sample_count = 0  # since the last snapshot
        self.evaluation_seconds = 0.0  # of the last snapshot
        self.evaluate_snapshot(0, 0)

    @property
    def step_count(self) -> int:
        return self.members[0].trainer.step_count

    @property
    def loss(self) -> float | None:
        return self.members[0].trainer.loss

    @property
    def has_converged(self) -> bool:
        """Whether all selections are final, as is the feature selection that the next trainer inherits."""
        is_final = all(selection.is_final for selection in self.selections)
        return is_final and self.last_snapshot >= SELECTION_SNAPSHOTS[-1]

    def train(self, strategy: Strategy, deadline: float, callbacks: Sequence[Callback]) -> StopReason:
        """Train until the schedule ends or all selections are final. A deadline shortens the schedule."""
        if self.has_converged:  # the state was restored from a checkpoint
            return StopReason.CONVERGED
        self.strategy = strategy
        time_limit = ScheduleTimeLimit(
            deadline,
            self.members[0].trainer.planned_step_count,
            self.step_count,
            get_reserved_seconds=self._estimate_evaluation_seconds,
        )
        stop_reason = run_training(self, self.total_steps, [time_limit, _SnapshotCallback(self), *callbacks])
        if stop_reason is not StopReason.INTERRUPTED:
            for member in self.members:
                member.trainer.release_shard()
        return stop_reason

    def advance_to(self, step: int, total_steps: int) -> None:
        """Run one round toward the snapshot at `step`, and add weight samples to its average."""
        round_start, round_end = self.step_count, self.step_count + self.strategy.steps_per_round
        sample_steps = (
            self.last_snapshot_step + (step - self.last_snapshot_step) * index // WEIGHT_SAMPLE_COUNT
            for index in range(1, WEIGHT_SAMPLE_COUNT + 1)
        )
        stops = [stop for stop in sample_steps if round_start < stop < round_end]
        if step not in stops:
            stops.append(min(round_end, step))
        learning_rate = self.members[0].config.learning_rate
        self.strategy.advance(stops, partial(compute_learning_rates, learning_rate, total_steps))
        self.weight_sample_count += len(stops)

    def _estimate_evaluation_seconds(self, run: TrainingRun, seconds_left: float) -> float:
        """Reserve time for the last snapshot, and at most half of the remainder for the earlier ones."""
        earlier_seconds = self.evaluation_seconds * (_count_snapshots(self.step_count, run.total_steps) - 1)
        return self.evaluation_seconds + min(earlier_seconds, (seconds_left - self.evaluation_seconds) / 2)

    def evaluate_snapshot(self, snapshot: int, step_count: int) -> None:
        """Take and score `snapshot`, update the selections, and discard the snapshots that none selects."""

        def evaluate_fold(fold: int) -> tuple[Array, Array]:
            member = self.members[fold]
            if snapshot:
                member.take_snapshot(snapshot, self.weight_sample_count)
            if snapshot in SELECTION_SNAPSHOTS:
                member.unmask_features(snapshot)
            outputs = member.predict(snapshot, member.fold.validation_rows)
            return outputs, self.scorer.compute_errors(fold, member.scale_logits(outputs, LOGIT_SCALES))

        start_time = monotonic()
        results = parallel_map(evaluate_fold, range(len(self.members)), self.thread_count)
        self.validation_outputs[snapshot], fold_errors = zip(*results, strict=True)
        self.selections = [
            selection.add_snapshot(errors, step_count)
            for selection, errors in zip(self.selections, np.sum(fold_errors, axis=0), strict=True)
        ]
        for unused in self.validation_outputs.keys() - {selection.snapshot for selection in self.selections}:
            del self.validation_outputs[unused]
            for member in self.members:
                del member.snapshots[unused]
        self.last_snapshot, self.last_snapshot_step, self.weight_sample_count = snapshot, step_count, 0
        self.evaluation_seconds = monotonic() - start_time

    def get_state(self) -> dict[str, Any]:
        """Return all that `set_state` needs to resume. Call it between two rounds."""
        return {
            "counts": (
                self.total_steps,
                self.last_snapshot,
                self.last_snapshot_step,
                self.weight_sample_count,
            ),
            "choices": self.selections,
            "members": [member.get_state() for member in self.members],
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.total_steps, self.last_snapshot, self.last_snapshot_step, self.weight_sample_count = state[
            "counts"
        ]
        self.selections = [SnapshotSelection(*selection) for selection in state["choices"]]
        for member, member_state in zip(self.members, state["members"], strict=True):
            member.set_state(member_state)
        self.validation_outputs = {
            snapshot: [member.predict(snapshot, member.fold.validation_rows) for member in self.members]
            for snapshot in self.members[0].snapshots
        }

    def predict_fold(self, partition: int, fold: int, rows: IndexArray | None = None) -> Array:
        """Predict `rows`, by default the validation rows, with the selection of `partition` for one fold."""
        member, (snapshot, scale_index, *_) = self.members[fold], self.selections[partition]
        outputs = self.validation_outputs[snapshot][fold] if rows is None else member.predict(snapshot, rows)
        return np.asarray(member.scale_logits(outputs, LOGIT_SCALES[scale_index, None])[0])


@dataclass(eq=False)
class _SnapshotCallback(Callback):
    """Evaluate the averaged weights at geometrically spaced steps, and stop once they no longer improve."""

    trainer: CrossValidationTrainer

    def get_next_step(self, run: TrainingRun) -> int:
        """Return the step of the next snapshot. The steps are counted back from the end of the schedule."""
        last_step, total_steps = self.trainer.last_snapshot_step, run.total_steps
        step = round(total_steps / SNAPSHOT_GROWTH_FACTOR ** (_count_snapshots(last_step, total_steps) - 1))
        return min(max(step, last_step + 1), total_steps)

    def on_step(self, run: TrainingRun) -> StopReason | None:
        trainer = self.trainer
        trainer.total_steps = run.total_steps  # a time limit may have changed it, and a checkpoint stores it
        if trainer.step_count >= self.get_next_step(run):
            trainer.evaluate_snapshot(trainer.last_snapshot + 1, trainer.step_count)
        return StopReason.CONVERGED if trainer.has_converged else None


def _count_snapshots(step: int, total_steps: int) -> int:
    """Return the number of snapshots after `step`."""
    start_step = max(step, FIRST_SNAPSHOT_STEP / SNAPSHOT_GROWTH_FACTOR)
    return max(round(math.log(total_steps / start_step, SNAPSHOT_GROWTH_FACTOR)), 1)
