"""`netlet curve`."""

from typing import TYPE_CHECKING, Any

import click

from netlet.cli.model_options import ModelTypeCommand, declare_model_option
from netlet.cli.options import (
    data_argument,
    dataset_options,
    declare_column_option,
    jobs_option,
    json_option,
    seed_option,
)
from netlet.cli.output_paths import check_figure_path, save_figure
from netlet.cli.rendering import print_json, print_table, print_task
from netlet.store.registry import DEFAULT_MODEL_TYPE
from netlet.utils.formatting import SCORE_NAMES, format_score
from netlet.workflows.options import TrainOptions

if TYPE_CHECKING:
    from netlet.workflows.learning_curve import LearningCurve

CONCLUSIONS = {
    True: "More data would probably help",
    False: "More data is unlikely to help much",
    None: "It is unclear whether more data would help (try more --seeds)",
}


@click.command(cls=ModelTypeCommand)
@data_argument
@declare_column_option("--target", required=True, help="The column to predict.")
@declare_model_option([DEFAULT_MODEL_TYPE, "mlp", "perceptron"])
@click.option("--out", "output_path", metavar="FILE.png", help="Also plot the curve, as .png, .svg or .pdf.")
@dataset_options
@click.option(
    "--points",
    "point_count",
    type=click.IntRange(2, 32),
    default=5,
    show_default=True,
    metavar="N",
    help="The number of training set sizes.",
)
@click.option(
    "--seeds",
    "seed_count",
    type=click.IntRange(min=2),
    default=5,
    show_default=True,
    metavar="N",
    help="The number of fits at each size.",
)
@seed_option
@json_option
@jobs_option
def curve(
    data_path: str,
    model_type: str,
    output_path: str | None,
    point_count: int,
    seed_count: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Estimate from a learning curve whether more rows would help.

    Trains on nested samples of DATA, each twice as large as the last, and scores them on held-out rows.
    """
    from netlet.workflows.learning_curve import compute_learning_curve

    if output_path:
        check_figure_path(output_path, data_path)
    result = compute_learning_curve(data_path, TrainOptions(**options), model_type, point_count, seed_count)
    if output_path:
        from netlet import plot

        name = "accuracy" if "accuracy" in result.scores else "rmse"
        with save_figure(output_path) as figure:
            label = f"held-out {SCORE_NAMES[name]}"
            plot.learning_curve(result.row_counts, result.scores[name], name=label, ax=figure.add_subplot())
    if as_json:
        print_json(result.to_json_object())
    else:
        print_task(result.task)
        _print_curve(result, seed_count)


def _print_curve(result: LearningCurve, seed_count: int) -> None:
    rows = [["rows", *(SCORE_NAMES[name] for name in result.scores)]]
    for index, row_count in enumerate(result.row_counts):
        texts = [_format_mean_and_std(name, values[:, index]) for name, values in result.scores.items()]
        rows.append([f"{row_count:,}", *texts])
    rows.append(["baseline", *(format_score(name, value) for name, value in result.baseline_scores.items())])
    print_table(f"Held-out score (mean and standard deviation over {seed_count} seeds)", rows)
    fraction, margin, is_significant = result.improvement
    direction = "lowered" if fraction >= 0 else "raised"
    loss_name = SCORE_NAMES.get(result.loss_name, "error rate")
    click.echo(
        f"{CONCLUSIONS[is_significant]}: the last doubling of the rows {direction} the {loss_name} "
        f"by {abs(fraction):.1%} +/- {margin:.1%}."
    )


def _format_mean_and_std(name: str, values: Any) -> str:
    return f"{format_score(name, values.mean())} +/- {format_score(name, values.std(ddof=1))}"
