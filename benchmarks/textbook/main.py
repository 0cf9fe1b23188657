"""Reproduce the results of docs/benchmarks/textbook-networks.md, as Markdown tables."""

from benchmarks.command import Command
from benchmarks.textbook import clusters, digits, short_runs

# (function of the data directory and a seed count, seed count used in the documentation)
EXPERIMENTS = {
    "original": (short_runs.compare_with_r_program, 1),
    "clusters": (clusters.reproduce_published, 20),
    "changes": (clusters.compare_variants, 10),
    "coordinates": (clusters.compare_dimensions, 10),
    "updates": (clusters.compare_update_counts, 10),
    "table": (clusters.evaluate_table_model, 5),
    "mnist": (digits.reproduce_published, 5),
    "back-query": (digits.evaluate_backquery, 3),
    "mnist-rows": (digits.compare_row_counts, 3),
    "sine": (short_runs.evaluate_sine, 20),
    "novikoff": (short_runs.check_novikoff_bound, 100),
}


def main(command: Command) -> None:
    command.add_argument("--seeds", type=int, help="seed count that overrides each experiment's default")
    options = (
        command.add_directory("split_rule.json, and mnist/ with its IDX files")
        .add_only(EXPERIMENTS)
        .parse_arguments()
    )
    for name in options.only:
        experiment, seed_count = EXPERIMENTS[name]
        experiment(options.directory, options.seeds or seed_count)
