"""Messages to the user. They go to the logger `netlet`, unless a public entry point redirects them.

The handler is a context variable. A generator must not yield inside a `with` block that sets it, because
its consumer would inherit the handler: use `iterate_in_context`.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from netlet.errors import DataShiftWarning, DataWarning, NetletWarning, emit_warning

type MessageHandler = Callable[[str, type[NetletWarning]], object]
type MessageCallback = Callable[[str], object]  # the `notify` argument of a public function
type MessageRecord = tuple[str, type[NetletWarning]]

logger = logging.getLogger("netlet")


def _handle_by_default(message: str, category: type[NetletWarning]) -> None:
    if category is DataShiftWarning:  # a Python warning, so that a service can turn it into an error
        emit_warning(message, category)
    else:
        logger.warning(message)


_handler: ContextVar[MessageHandler] = ContextVar("message_handler", default=_handle_by_default)


def log_message(message: str, category: type[NetletWarning] = DataWarning) -> None:
    """Pass `message` to the current handler. `category` is its class if it becomes a Python warning."""
    _handler.get()(message, category)


def get_message_handler() -> MessageHandler:
    """Return the current handler, so that another handler can delegate to it."""
    return _handler.get()


def redirect_messages(handler: MessageHandler) -> AbstractContextManager[object]:
    """Call `handler(message, category)` for each message inside the `with` block."""
    return _handler.set(handler)


def forward_messages(callback: MessageCallback | None) -> AbstractContextManager[object]:
    """Call `callback(message)` for each message inside the `with` block. None keeps the current handler."""
    if callback is None:
        return nullcontext()
    return _handler.set(lambda message, category: callback(message))


def suppress_messages() -> AbstractContextManager[object]:
    """Discard the messages inside the `with` block, such as those of a second pass over the same rows."""
    return _handler.set(lambda message, category: None)


@contextmanager
def capture_messages() -> Iterator[list[MessageRecord]]:
    """Collect the messages inside the `with` block in a list, which `replay_messages` can log later."""
    records: list[MessageRecord] = []
    with _handler.set(lambda message, category: records.append((message, category))):
        yield records


def replay_messages(records: Iterable[MessageRecord]) -> None:
    """Log the messages that `capture_messages` collected."""
    for message, category in records:
        log_message(message, category)


def iterate_in_context[Item](
    iterator: Iterator[Item], create_context: Callable[[], AbstractContextManager[object]]
) -> Iterator[Item]:
    """Yield the items of `iterator`, computing each one inside `with create_context()`."""

    def get_next_item() -> Item:
        with create_context():
            return next(iterator)

    while True:
        try:
            yield get_next_item()  # no variable keeps the item, which may be a large chunk
        except StopIteration:
            return
