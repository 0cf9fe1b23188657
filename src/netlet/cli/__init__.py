"""The command line. It parses arguments, calls `netlet.workflows`, and renders the results.

Each command imports its workflow when it runs, so that `netlet --help` loads neither NumPy nor Polars.
"""

from netlet.cli.main import main

__all__ = ["main"]
