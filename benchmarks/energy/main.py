"""Reproduce the results of docs/benchmarks/energy-models.md, as Markdown tables."""

from benchmarks.command import Command
from benchmarks.energy import classic_results, deep, likelihood, speed

EXPERIMENTS = {
    "hopfield": classic_results.evaluate_hopfield,
    "boltzmann": classic_results.evaluate_boltzmann,
    "annealing": likelihood.evaluate_annealing,
    "defaults": likelihood.compare_defaults,
    "gaussian": likelihood.evaluate_gaussian_rbm,
    "dbn": deep.evaluate_dbn,
    "mnist": likelihood.reproduce_published,
    "training": speed.benchmark_training,
    "inference": speed.benchmark_inference,
}


def main(command: Command) -> None:
    options = command.add_directory("mnist/ with its IDX files").add_only(EXPERIMENTS).parse_arguments()
    for name in options.only:
        EXPERIMENTS[name](options.directory)
