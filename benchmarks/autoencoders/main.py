"""Reproduce the documented results of autoencoders and of pretraining."""

import math
import tempfile
from pathlib import Path

from benchmarks.autoencoders import published, short_runs, speed
from benchmarks.autoencoders.resumable import ResumableRunner
from benchmarks.command import Command

EXPERIMENTS = {
    "pca": short_runs.compare_with_pca,
    "denoising": short_runs.evaluate_denoising,
    "sparse": short_runs.evaluate_sparsity,
    "anomalies": short_runs.evaluate_anomaly_detection,
    "ten-layers": short_runs.evaluate_ten_layers,
    "deep-autoencoder": published.evaluate_deep_autoencoder,
    "classifier": published.evaluate_pretrained_classifier,
    "few-labels": published.evaluate_few_labels,
    "speed": speed.benchmark_training,
    "options": speed.benchmark_options,
    "long-runs": speed.estimate_long_runs,
}


def main(command: Command) -> None:
    command.add_directory("mnist/ with its IDX files, and tables/satellite.csv.gz").add_only(EXPERIMENTS)
    command.add_argument("--jobs", type=int, help="thread count (default: all cores)")
    command.add_argument(
        "--work", type=Path, help="directory for checkpoints and images; existing checkpoints are resumed"
    )
    command.add_argument(
        "--seconds", type=float, default=math.inf, help="with --work, pause long runs after this time"
    )
    options = command.parse_arguments()
    if options.seconds < math.inf and not options.work:
        command.error("--seconds requires --work")
    with tempfile.TemporaryDirectory() as temporary_directory:
        runner = ResumableRunner(options.work or Path(temporary_directory), options.seconds)
        for name in options.only:
            EXPERIMENTS[name](options.directory, runner, options.jobs)
