"""The argument parser of a benchmark, with the options that several benchmarks have in common."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self


class Command:
    """The argument of a benchmark's `main`, which chains `add_*` calls and then calls `parse_arguments`."""

    def __init__(self, name: str, description: str | None, arguments: list[str]) -> None:
        self._parser = argparse.ArgumentParser(name, description=description)
        self._arguments = arguments
        self.error = self._parser.error

    def add_argument(self, name: str, **settings: Any) -> Self:
        """Call `ArgumentParser.add_argument`."""
        self._parser.add_argument(name, **settings)
        return self

    def add_directory(self, contents: str, **settings: Any) -> Self:
        """Add the positional data directory. `contents` describes the files that it must contain."""
        return self.add_argument("directory", type=Path, help=f"directory with {contents}", **settings)

    def add_tables(self, **settings: Any) -> Self:
        """Add the directory of a table catalog, and `--tables` to select from the catalog."""
        self.add_directory("catalog.csv", **settings)
        return self.add_argument("--tables", nargs="+", default=[], metavar="NAME", help="default: all")

    def add_only(self, experiments: Collection[str]) -> Self:
        """Add `--only`, which selects from `experiments`."""
        return self.add_argument(
            "--only", nargs="+", default=list(experiments), choices=experiments, help="default: all"
        )

    def add_repeats(self, default: int = 5) -> Self:
        """Add `--repeats`."""
        return self.add_argument(
            "--repeats", type=int, default=default, help="number of repetitions of each measurement"
        )

    def parse_arguments(self) -> argparse.Namespace:
        """Return the parsed options, or exit with a usage message."""
        return self._parser.parse_intermixed_args(self._arguments)
