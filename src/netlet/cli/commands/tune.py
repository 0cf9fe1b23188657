"""`netlet tune`."""

from typing import Any

import click

from netlet.cli.console import exit_if_interrupted
from netlet.cli.field_options import format_value
from netlet.cli.options import (
    ReadOptionsCommand,
    data_argument,
    dataset_options,
    declare_column_option,
    jobs_option,
    json_option,
    model_output_option,
    seed_option,
)
from netlet.cli.rendering import print_holdout_scores, print_json, print_table, print_task
from netlet.utils.config_fields import format_flag
from netlet.workflows.options import TrainOptions


@click.command(cls=ReadOptionsCommand)
@data_argument
@declare_column_option("--target", required=True, help="The column to predict.")
@model_output_option
@dataset_options
@click.option(
    "--time-limit",
    type=float,
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="The time limit of the search and the final fit together.",
)
@click.option(
    "--trials",
    "max_trial_count",
    type=click.IntRange(min=1),
    metavar="N",
    help="The maximum number of trials.",
)
@seed_option
@json_option
@jobs_option
def tune(
    data_path: str, output_path: str, max_trial_count: int | None, as_json: bool, **options: Any
) -> None:
    """Tune the hyperparameters of an MLP on the table DATA.

    Searches over width, depth, learning rate and regularization, with one trial per thread. Saves the best
    model, and scores it on a test set that the search did not use.
    """
    from netlet.workflows.tune import tune_model

    result, parameters, trial_count = tune_model(
        data_path, output_path, TrainOptions(**options), max_trial_count
    )
    scores = result.model.holdout_scores
    if as_json:
        print_json({"trials": trial_count, "settings": parameters, "holdout_scores": scores})
    elif result.task:
        print_task(result.task)
        rows = [
            [format_flag(name), f"{value:.3g}" if isinstance(value, float) else format_value(value)]
            for name, value in parameters.items()
        ]
        print_table(f"Best of {trial_count:,} trials, as options of `train --model mlp`", rows)
        print_holdout_scores(result.task, scores, "Test score")
    exit_if_interrupted(result.stop_reason)
