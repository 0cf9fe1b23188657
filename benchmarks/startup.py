"""Time commands in new processes, with a warm bytecode cache, against `python -c "import torch"`."""

import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.timing import time_call

NETLET_ARGUMENTS = ["-m", "netlet"]
PENGUINS_PATH = str(files("netlet") / "data" / "penguins.csv")


def main(command: Command) -> None:
    repeats = command.add_repeats().parse_arguments().repeats
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(directory / "pyc"),
        }

        def run_python(arguments: list[str], cache_name: str) -> None:
            env = environment | {"NETLET_CACHE_DIR": str(directory / cache_name)}
            process = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
            if process.returncode:
                raise RuntimeError(f"python {' '.join(arguments)} failed:\n{process.stderr}")

        train_arguments = [
            *NETLET_ARGUMENTS,
            "train",
            PENGUINS_PATH,
            "--target",
            "species",
            "--out",
            str(directory / "model.netlet"),
        ]
        commands = {
            "torch": ["-c", "import torch"],
            "train": train_arguments,
            "help": [*NETLET_ARGUMENTS, "--help"],
        }
        for arguments in commands.values():
            run_python(arguments, "warm")  # fills the bytecode and kernel caches
        rounds = [
            [time_call(run_python, arguments, "warm") for arguments in commands.values()]
            for _ in range(repeats)
        ]
        torch_seconds, warm_seconds, help_seconds = map(min, zip(*rounds, strict=True))
        cold_seconds = time_call(run_python, train_arguments, "empty")

    markdown.print_header("Start-up: seconds", "Command", "Time", "Ratio to `import torch`", "Target", "Met")
    markdown.print_row('`python -c "import torch"`', torch_seconds, None, None, None)
    markdown.print_row("`netlet --help`", help_seconds, f"{help_seconds / torch_seconds:.3f}×", None, None)
    markdown.print_row(
        "`netlet train` on penguins.csv, warm kernel cache",
        warm_seconds,
        *markdown.format_cost_ratio(warm_seconds / torch_seconds, 1.5),
    )
    markdown.print_row(
        "The same, empty kernel cache (one run)",
        cold_seconds,
        *markdown.format_cost_ratio(cold_seconds / torch_seconds, 10),
    )
