"""The resources of one training run: signal handlers, checkpoint, cluster and scratch directory."""

import os
import shutil
import signal
import sys
import zlib
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from netlet.errors import ClusterError, InputError
from netlet.training.trainer import StopReason
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option
from netlet.workflows.options import TrainOptions
from netlet.workflows.output_files import save_model

if TYPE_CHECKING:
    from netlet.distributed.context import ExecutionContext
    from netlet.training.checkpoint import CheckpointManager


class TrainingSession(ExitStack):
    """Hold the resources for training the model at `model_path`. Exiting deletes shards and stops workers.

    The checkpoint and the signal handlers are installed only if the model type is `resumable`.
    """

    def __init__(
        self, model_path: str | None, options: TrainOptions, resumable: bool, start_time: float
    ) -> None:
        from netlet.utils.memory import resolve_memory_limit

        super().__init__()
        self.start_time = start_time  # a value of `time.monotonic()`, from which the time limit counts
        self.model_path, self.options, self.resumable = model_path, options, resumable
        self.memory_limit = resolve_memory_limit(options.memory_limit)  # bytes
        self._checkpoint_path = Path(f"{model_path}.checkpoint") if model_path and resumable else None
        self._checkpoint_manager: CheckpointManager | None = None
        if options.cluster == "":
            raise InputError(f"{format_option('cluster')} needs a scheduler's address, or `local`")
        if options.scratch and not os.path.isdir(options.scratch):
            raise InputError(f"{format_option('scratch', options.scratch)} is not a directory")

    def __enter__(self) -> Self:
        if not self.resumable:
            return self
        from netlet.training.checkpoint import CheckpointManager, use_checkpoint

        with ExitStack() as rollback:
            rollback.push(self)
            self._install_signal_handlers()
            self.push(self._log_hint_after_cluster_error)
            if self._checkpoint_path:
                self._checkpoint_manager = CheckpointManager(self._checkpoint_path, self.options.resume)
                self.enter_context(use_checkpoint(self._checkpoint_manager))
            if self.options.cluster:  # connect first, because reading the table can take long
                from netlet.distributed.dask_backend import connect_client
                from netlet.utils.parallel import resolve_thread_count

                client = self.enter_context(
                    connect_client(self.options.cluster, resolve_thread_count(self.options.jobs))
                )
                self.execution_context.attach_client(client)
            rollback.pop_all()
        return self

    def _install_signal_handlers(self) -> None:
        """Turn SIGTERM and SIGHUP into `SystemExit`, so that the session's resources are released."""
        for name in "SIGTERM", "SIGHUP":
            if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
                with suppress(ValueError):  # only the main thread can set a handler
                    self.callback(signal.signal, number, signal.signal(number, _exit_on_signal))

    def _log_hint_after_cluster_error(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type and issubclass(error_type, ClusterError):
            self._log_resume_hint()

    def _log_resume_hint(self) -> None:
        if self._checkpoint_path and self._checkpoint_path.exists():
            log_message(
                f"run it again with {format_option('resume', True)} to continue from the last checkpoint"
            )

    @cached_property
    def execution_context(self) -> ExecutionContext:
        """The memory limit, shard directory and workers. Created on first use, because it imports Numba."""
        from netlet.distributed.context import ExecutionContext

        if not self.model_path:
            return self.enter_context(ExecutionContext(self.memory_limit))
        real_path = Path(os.path.realpath(self.model_path))
        scratch_directory = Path(self.options.scratch or real_path.parent)
        prefix = f".netlet-parts-{zlib.crc32(bytes(real_path)):08x}-"
        for stale_directory in scratch_directory.glob(f"{prefix}*"):  # left by a killed run for this model
            shutil.rmtree(stale_directory, ignore_errors=True)
        return self.enter_context(ExecutionContext(self.memory_limit, scratch_directory, prefix))

    def save_model(self, model: Any, stop_reason: StopReason) -> str | None:
        """Save `model` if the session has a path, and return where. A finished run deletes its checkpoint."""
        if self.model_path is None:
            return None
        saved_path = save_model(model, self.model_path, self.start_time, stop_reason)
        if stop_reason is StopReason.INTERRUPTED:
            self._log_resume_hint()
        elif self._checkpoint_manager:
            self._checkpoint_manager.delete_file()
        return saved_path


def _exit_on_signal(number: int, frame: object) -> None:
    sys.exit(128 + number)
