"""Import optional dependencies, with an installation hint if they are missing."""

import sys
from importlib import import_module, metadata
from types import ModuleType

from netlet.errors import MissingExtraError


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise `MissingExtraError` with the command that installs netlet's `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        hint = _format_install_hint(extra)
        raise MissingExtraError(f"this needs netlet's `{extra}` extra ({error}). {hint}") from error


def _format_install_hint(extra: str) -> str:
    """Return a command that installs the packages of `extra`.

    It does not name netlet, which is not on PyPI: anyone could publish a package of that name.
    """
    try:
        distribution = metadata.distribution("netlet")
    except metadata.PackageNotFoundError:
        return f'In your clone of netlet, run: pip install ".[{extra}]"'
    requirements = (line.partition(";") for line in distribution.requires or ())
    packages = " ".join(
        f'"{package.strip()}"' for package, _, marker in requirements if f"'{extra}'" in marker
    )
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    if (distribution.read_text("INSTALLER") or "").strip() == "uv":  # uv's environments have no pip
        return f"Run: uv pip install --python {python} {packages}"
    return f"Run: {python} -m pip install {packages}"
