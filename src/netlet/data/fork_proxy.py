"""Run Polars calls in a helper process, in a child that was forked after Polars had started its threads.

Threads do not survive a fork, and Polars 2.2 neither restarts them nor raises an error: a query blocks
forever. The helper is a subprocess because a `multiprocessing` pool's workers may not start a `Process`.
"""

import copyreg
import dataclasses
import functools
import io
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import polars as pl

from netlet.errors import NetletError, emit_warning
from netlet.utils.log import capture_messages, get_message_handler
from netlet.utils.parallel import POLL_INTERVAL_SECONDS, is_finished_within

# If the probe query times out, Polars calls go to the helper process. A false timeout is slower but correct.
PROBE_TIMEOUT_SECONDS = 0.25
_HELPER_SCRIPT = f"""\
import sys
sys.path[:] = sys.argv[2:]
from {__name__} import serve_requests
serve_requests(int(sys.argv[1]))
"""


def fork_safe[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorate `function` to run in the helper process when Polars cannot run in this one.

    The arguments must be picklable. Changes to them are lost, except in a method that returns `self`.
    Exceptions, warnings and messages reach the caller.
    """

    @functools.wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if _proxy is None or not _proxy.is_polars_blocked:
            return function(*args, **kwargs)
        return _proxy.call(wrapper, args, kwargs)  # type: ignore[no-any-return]

    return wrapper


class ForkProxy:
    """A forked child's connection to its helper process, which starts on the first call."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    @functools.cached_property
    def is_polars_blocked(self) -> bool:
        """Whether a query times out. Polars has no API that says if the parent had started its threads."""
        frame = pl.DataFrame({"a": [0], "b": [0]})
        return not is_finished_within(lambda: frame.select(pl.all() + 1), PROBE_TIMEOUT_SECONDS)

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return `function(*args, **kwargs)`, computed in the helper process."""
        handler = get_message_handler()
        if args and getattr(args[0], "notify", None):  # a model's callback must run in this process
            handler = args[0].handle_message
            args = dataclasses.replace(args[0], notify=None), *args[1:]
        request = _pickle_request((os.getcwd(), function, args, kwargs))
        with self.lock:
            response = self._send_request(request)
        result, returns_self, error, caught_warnings, messages = pickle.loads(response)
        for message, category in messages:
            handler(message, category)
        for warning in caught_warnings:
            emit_warning(str(warning), type(warning))
        if error is not None:
            raise error
        if returns_self:
            args[0].__dict__ = vars(result)
            return args[0]
        return result

    def _send_request(self, request: bytes) -> bytes:
        """Send `request` to the helper process, which is started if necessary, and return the response."""
        from multiprocessing import Pipe

        if self.process is None:
            self.connection, helper_connection = Pipe()
            with helper_connection:
                descriptor = helper_connection.fileno()
                command = [sys.executable, "-c", _HELPER_SCRIPT, str(descriptor), *map(str, sys.path)]
                self.process = subprocess.Popen(command, pass_fds=[descriptor], process_group=0)
        try:
            self.connection.send_bytes(request)
            while not self.connection.poll(POLL_INTERVAL_SECONDS):
                pass
            return self.connection.recv_bytes()
        except BaseException as error:
            # Kill the helper, or the next call would receive the response to this one.
            process, self.process = self.process, None
            process.kill()
            process.wait()
            if isinstance(error, EOFError | OSError):
                raise NetletError("the helper process that runs Polars after a fork has died") from error
            raise


def serve_requests(descriptor: int) -> None:
    """Run the calls that arrive on the file `descriptor`, until the forked child closes it or exits."""
    from multiprocessing.connection import Connection

    with suppress(EOFError, OSError), Connection(descriptor) as connection:
        while request := connection.recv_bytes():
            result, returns_self, error = None, False, None
            with (
                warnings.catch_warnings(record=True, action="always") as records,
                capture_messages() as messages,
            ):
                try:
                    directory, function, args, kwargs = pickle.loads(request)
                    os.chdir(directory)
                    result = function(*args, **kwargs)
                    returns_self = bool(args) and result is args[0]
                except Exception as exception:
                    error = exception
            caught_warnings = [record.message for record in records]
            connection.send((result, returns_self, error, caught_warnings, messages))


def _pickle_request(request: Any) -> bytes:
    """Pickle `request` with Polars columns as lists, since Polars needs its threads to pickle a long one."""
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {
        pl.DataFrame: lambda frame: (pl.DataFrame, (frame.get_columns(),)),
        pl.Series: lambda series: (pl.Series, (series.name, series.to_list(), series.dtype)),
    }
    pickler.dump(request)
    return buffer.getvalue()


def _create_proxy() -> None:
    global _proxy
    _proxy = ForkProxy()


_proxy: ForkProxy | None = None  # None in a process that was not forked
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_create_proxy)
