"""The Dask backend. Dask does all the networking, and retries any task whose worker has died."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from time import monotonic
from typing import Any
from unittest.mock import patch

from netlet.distributed.strategies import TaskBackend
from netlet.errors import ClusterError, InputError
from netlet.training.progress import report_progress
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option
from netlet.utils.optional_imports import import_optional

LOCAL_ADDRESS = "local"
CONNECT_TIMEOUT_SECONDS = 3
FIRST_WORKER_TIMEOUT_SECONDS = 10
NO_WORKER_TIMEOUT_SECONDS = 60  # after all workers have left during training
# Dask always starts HTTP servers, which ask for no credentials.
_NO_HTTP_ROUTES: dict[str, list[str]] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def connect_client(address: str, worker_count: int) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`, or for "local" of `worker_count` new processes."""
    distributed = import_optional("distributed", "cluster")
    with ExitStack() as stack:
        dask_logger = logging.getLogger("distributed")  # its tracebacks would hide the one-line error
        stack.callback(dask_logger.setLevel, dask_logger.level)
        dask_logger.setLevel(logging.CRITICAL + 1)
        security = distributed.Security()
        if address == LOCAL_ADDRESS:
            import_optional("cryptography", "cluster")
            # Dask runs code for whoever connects, and every user of this machine can reach the loopback.
            security = distributed.Security.temporary()
            stack.enter_context(import_optional("dask", "cluster").config.set(_NO_HTTP_ROUTES))
            with patch.dict(os.environ):  # Dask sets OMP_NUM_THREADS=1 in this process too
                address = _start_local_cluster(distributed, worker_count, security, stack).scheduler_address
            stack.enter_context(patch.dict(os.environ))  # and again when it restarts a worker
        try:
            asyncio.run(
                asyncio.wait_for(_ping_scheduler(distributed, address, security), CONNECT_TIMEOUT_SECONDS + 1)
            )
        except Exception as error:  # another service on that port can cause any exception
            cause = str(error).partition("\n")[0] or "no response. Is that the port of its dashboard?"
            raise ClusterError(f"cannot reach a Dask scheduler at {address}: {cause}") from error
        yield stack.enter_context(distributed.Client(address, security=security, set_as_default=False))


def _start_local_cluster(distributed: Any, worker_count: int, security: Any, stack: ExitStack) -> Any:
    """Start a cluster that `stack` closes. Its workers ignore Ctrl-C, which reaches the process group."""
    loopback = "127.0.0.1"
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        cluster = distributed.LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host=loopback,
            protocol="tls",
            security=security,
            dashboard_address=f"{loopback}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(cluster)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


async def _ping_scheduler(distributed: Any, address: str, security: Any) -> None:
    """Check that a scheduler responds at `address`.

    A `Client`'s timeout does not cover the handshake, and a client that fails to start is slow to close.
    """
    arguments = security.get_connection_args("client")
    async with distributed.rpc(
        address, timeout=CONNECT_TIMEOUT_SECONDS, connection_args=arguments
    ) as scheduler:
        await scheduler.identity()


class DaskBackend(TaskBackend):
    """Runs tasks on a Dask cluster. Each worker thread counts as one worker, and a task uses one thread."""

    def __init__(self, client: Any, directory: Path) -> None:
        """Check that there are workers, that all have this netlet version, and can read `directory`."""
        self.distributed, self.client = import_optional("distributed", "cluster"), client
        if not isinstance(client, self.distributed.Client) or client.asynchronous:
            raise InputError(f"client must be a synchronous distributed.Client, got {client!r:.80}")
        if client.status != "running":
            raise ClusterError(f"the Dask client is {client.status}")
        with self._translate_errors():
            try:
                client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_SECONDS)
            except TimeoutError:
                raise ClusterError(
                    "the Dask scheduler has no workers: start some with `dask worker`"
                ) from None
            self._refresh_worker_slots()
            self.worker_count = len(self.worker_slots)
            reports = client.run(_inspect_worker, str(directory), on_error="return")
        if incompatible_workers := [
            name
            for name, report in reports.items()
            if not isinstance(report, tuple) or report[0] != _get_version()
        ]:
            raise ClusterError(
                f"every Dask worker needs netlet {_get_version()}, "
                f"but these lack it: {format_truncated_list(incompatible_workers)}"
            )
        if workers_without_access := [name for name, (_, is_readable) in reports.items() if not is_readable]:
            raise ClusterError(
                f"shards are written to {directory.parent}, "
                f"which these workers cannot read: {format_truncated_list(workers_without_access)}. "
                f"Pass a shared directory with {format_option('scratch')}"
            )

    def _refresh_worker_slots(self) -> None:
        """List each worker once for each of its threads, in round-robin order."""
        thread_counts = self.client.nthreads()
        slots = sorted((index, name) for name, count in thread_counts.items() for index in range(count))
        self.worker_slots = [name for _, name in slots]

    def submit(self, function: Callable[..., Any], *arguments: Any, worker_slot: int | None = None) -> Any:
        """Prefer the worker of `worker_slot`: Dask would queue all tasks where their inputs are."""
        placement = {}
        if worker_slot is not None and self.worker_slots:
            worker = self.worker_slots[worker_slot % len(self.worker_slots)]
            placement = {"workers": [worker], "allow_other_workers": True}
        with self._translate_errors():
            return self.client.submit(function, *arguments, pure=False, **placement)

    def gather(self, futures: list[Any]) -> list[Any]:
        """Wait for the results. Raise `ClusterError` if the cluster stays without workers."""
        no_workers_since = None
        with self._translate_errors():
            for future in futures:
                while not future.done():
                    with suppress(TimeoutError):
                        future.exception(timeout=1)
                        break
                    if self.client.nthreads():
                        no_workers_since = None
                        report_progress()
                    elif no_workers_since is None:
                        no_workers_since = monotonic()
                        log_message(
                            "the Dask scheduler has no workers left; "
                            f"waiting up to {NO_WORKER_TIMEOUT_SECONDS} s for one"
                        )
                    elif monotonic() > no_workers_since + NO_WORKER_TIMEOUT_SECONDS:
                        raise ClusterError(
                            f"the Dask scheduler has had no workers for {NO_WORKER_TIMEOUT_SECONDS} s"
                        )
            self._refresh_worker_slots()
            return list(self.client.gather(futures))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except self.distributed.KilledWorker as error:
            raise ClusterError("a task has killed several Dask workers: they may be out of memory") from error
        except (OSError, CancelledError, self.distributed.client.ClosedClientError) as error:
            raise ClusterError("lost the connection to the Dask scheduler") from error


def _get_version() -> str:
    try:
        return version("netlet")
    except PackageNotFoundError:
        return "from source"


def _inspect_worker(directory: str) -> tuple[str, bool]:
    """Return this process's netlet version, and whether it can list `directory`."""
    try:
        [*Path(directory).iterdir()]
    except OSError:
        return _get_version(), False
    return _get_version(), True
