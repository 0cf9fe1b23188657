"""The table model: an encoder, an ensemble of networks, and its out-of-fold scores."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netlet.models.table.model import TableModel

__all__ = ["TableModel"]


def __getattr__(name: str) -> type:
    """Import `TableModel` on first use, so that `netlet --help` can import `TableConfig` without Numba."""
    if name != "TableModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from netlet.models.table.model import TableModel

    return TableModel
