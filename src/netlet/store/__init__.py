"""Read and write model files (docs/reference/model-files.md)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netlet.store.container import read, translate_load_errors, write

__all__ = ["read", "translate_load_errors", "write"]


def __getattr__(name: str) -> Any:
    """Import the container on first use: `netlet --help` reads the registry, and must not import NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.container"), name)
