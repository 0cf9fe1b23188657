"""Name an option in a message as its caller would write it: `decimal=` in Python, `--decimal` in a shell."""

from collections.abc import Iterator
from contextlib import contextmanager

from netlet.utils.config_fields import format_flag

_is_command_line = False  # for the whole process, so that worker threads see it too


@contextmanager
def use_command_line_syntax() -> Iterator[None]:
    """Make `format_option` return command-line flags inside the `with` block."""
    global _is_command_line
    previous, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = previous


def format_option(name: str, value: str | int | None = None, *, quote: bool = False) -> str:
    """Return the option `name`, with its `value` if one is given, in the syntax of the caller.

    For example, `date_order='dmy'` or `--date-order dmy`, and `ragged=True` or `--ragged`. With `quote`, the
    value is quoted on the command line too, as a column name needs.
    """
    if not _is_command_line:
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = format_flag(name)
    if value is None or value is True:
        return flag
    return f"{flag} {value!r}" if quote else f"{flag} {value}"
