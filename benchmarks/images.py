"""Measure `ConvClassifier`'s test error and training time on IDX files, such as MNIST or Fashion-MNIST."""

import time
from ast import literal_eval

from benchmarks import markdown
from benchmarks.command import Command
from netlet import ConvClassifier, read_images


def main(command: Command) -> None:
    options = (
        command.add_directory("the IDX files")
        .add_argument("parameters", nargs="*", metavar="PARAMETER=VALUE")
        .parse_arguments()
    )
    parameters = {
        name: literal_eval(value)
        for name, value in (assignment.split("=") for assignment in options.parameters)
    }
    train, test = (
        read_images(options.directory / f"{split}-images-idx3-ubyte.gz") for split in ("train", "t10k")
    )

    model = ConvClassifier(**{"random_state": 0} | parameters)
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    model.fit(train.pixels, train.labels)
    durations = time.perf_counter() - wall_start, time.process_time() - cpu_start
    markdown.print_header(options.directory.name, "Model", "Test error", "Seconds", "CPU seconds")
    markdown.print_row(f"`{model}`", f"{1 - model.score(test.pixels, test.labels):.2%}", *durations)
