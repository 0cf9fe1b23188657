"""Validate the output paths that only the command line has, and save figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from netlet.errors import InputError
from netlet.utils.atomic_write import write_atomically
from netlet.utils.log import log_message
from netlet.workflows.output_files import STANDARD_STREAM, check_output_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_table_path(output_path: str, as_json: bool, *input_paths: str) -> None:
    """Raise `InputError` if output rows cannot, or must not, be written to `output_path`."""
    from netlet.data.writing import check_table_suffix

    if output_path == STANDARD_STREAM:
        return
    if as_json:
        raise InputError("--json prints to standard output, so it takes no --out")
    check_table_suffix(output_path)
    check_output_path(output_path, *input_paths)


def check_figure_path(output_path: str, *input_paths: str) -> None:
    """Raise `InputError` if a figure cannot, or must not, be written to `output_path`."""
    if not output_path.lower().endswith(FIGURE_SUFFIXES):
        raise InputError(
            f"cannot write {output_path}: a figure's name ends in one of {', '.join(FIGURE_SUFFIXES)}"
        )
    check_output_path(output_path, *input_paths)


@contextmanager
def save_figure(output_path: str) -> Iterator[Figure]:
    """Yield an empty figure, and write it when the `with` block ends. No window opens."""
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    yield figure
    with write_atomically(output_path) as temporary_path:
        figure.savefig(temporary_path, format=output_path.rpartition(".")[2].lower(), dpi=120)
    log_message(f"saved the figure to {output_path}")
