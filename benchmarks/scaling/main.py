"""Measure the memory, speed and accuracy of streamed and distributed training."""

import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.command import Command


def main(command: Command) -> None:
    command.add_argument("check", choices=["memory", "accuracy", "workers"])
    command.add_argument("directory", type=Path, nargs="?", help="for accuracy: directory with catalog.csv")
    command.add_argument(
        "--tables", nargs="+", default=[], metavar="NAME", help="default: all with at least 10,000 rows"
    )
    command.add_argument(
        "--workers",
        nargs="*",
        type=int,
        default=[2, 32],
        metavar="N",
        help="for accuracy: simulated worker counts",
    )
    command.add_argument(
        "--rows", nargs="+", type=int, default=[2_000_000, 20_000_000], metavar="N", help="for memory"
    )
    command.add_argument("--limits", nargs="+", default=["1GB", "1TB"], metavar="SIZE", help="for memory")
    command.add_argument("--format", choices=["parquet", "csv"], default="parquet", help="for memory")
    command.add_argument(
        "--options", default="", help="more options of `netlet train`, such as '--model mlp'"
    )
    command.add_argument(
        "--models", nargs="+", choices=["table", "mlp"], default=["table", "mlp"], help="for workers"
    )
    options = command.add_repeats(3).parse_arguments()
    if options.check == "accuracy" and not options.directory:
        command.error("check 'accuracy' requires the directory argument")
    warnings.simplefilter("ignore", UserWarning)
    import_module(f"benchmarks.scaling.{options.check}").run_benchmark(options)
