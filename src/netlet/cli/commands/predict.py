"""The commands that output rows: `netlet predict`, `transform` and `sample`."""

from typing import TYPE_CHECKING, Any

import click

from netlet.cli.options import (
    ReadOptionsCommand,
    combine_options,
    data_argument,
    jobs_option,
    memory_option,
    model_argument,
    seed_option,
)
from netlet.cli.output_paths import check_table_path
from netlet.errors import InputError
from netlet.workflows.options import PredictOptions
from netlet.workflows.output_files import STANDARD_STREAM

if TYPE_CHECKING:
    from netlet.workflows.predict import FrameSource

_keep_option = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy this input column to the output. Repeatable."
)
_output_options = combine_options(
    click.option(
        "--out",
        "output_path",
        default=STANDARD_STREAM,
        metavar="FILE",
        help="Write a .csv, .tsv or .parquet file.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each row."),
    jobs_option,
)


def _output_rows(frames: FrameSource, output_path: str, as_json: bool) -> None:
    from netlet.data.reading import Revised
    from netlet.data.writing import print_json_lines, write_table
    from netlet.workflows.predict import write_rows

    try:
        if output_path != STANDARD_STREAM:
            write_rows(frames, output_path)
        elif as_json:
            print_json_lines(frames())
        else:
            write_table(frames(), STANDARD_STREAM)
    except Revised as error:  # printed rows cannot be replaced by a second pass
        raise InputError(
            f"{error}, so the printed rows are invalid; write a file with --out, "
            "or pass --decimal or --date-order"
        ) from None


@click.command(cls=ReadOptionsCommand)
@model_argument
@data_argument
@_keep_option
@click.option(
    "--interval",
    type=float,
    metavar="P",
    help="Regression: add a prediction interval with this coverage, such as 0.9.",
)
@click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Binary classification: predict the positive class (the second in sorted order) if its probability "
    "is at least P.",
)
@memory_option
@_output_options
def predict(model_path: str, data_path: str, output_path: str, as_json: bool, **options: Any) -> None:
    """Predict each row or image in DATA.

    DATA is a file, a directory or a glob pattern.

    Prints CSV: `prediction`, then the probability `p_LABEL` of each class, or `lower` and `upper` with
    --interval. An autoencoder outputs an anomaly score, and a Hopfield network, Boltzmann machine, RBM or
    DBN the reconstructed row.
    """
    from netlet.workflows.predict import predict_rows

    check_table_path(output_path, as_json, model_path, data_path)
    _output_rows(predict_rows(model_path, data_path, PredictOptions(**options)), output_path, as_json)


@click.command(cls=ReadOptionsCommand)
@model_argument
@data_argument
@_keep_option
@memory_option
@_output_options
def transform(model_path: str, data_path: str, output_path: str, as_json: bool, **options: Any) -> None:
    """Print the learned features of each row in DATA.

    They are an autoencoder's latent representation, or the last hidden layer of an RBM, a DBN or an MLP.
    """
    from netlet.workflows.predict import transform_rows

    check_table_path(output_path, as_json, model_path, data_path)
    _output_rows(transform_rows(model_path, data_path, PredictOptions(**options)), output_path, as_json)


@click.command()
@model_argument
@click.option(
    "-n",
    "--rows",
    "row_count",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    metavar="N",
    help="The number of rows to generate.",
)
@click.option(
    "--means", is_flag=True, help="Output the conditional mean of each visible unit instead of a sample."
)
@seed_option
@_output_options
def sample(
    model_path: str, row_count: int, seed: int, output_path: str, as_json: bool, **options: Any
) -> None:
    """Generate rows from a Boltzmann machine, an RBM or a DBN."""
    from netlet.workflows.predict import sample_rows

    check_table_path(output_path, as_json, model_path)
    _output_rows(sample_rows(model_path, row_count, seed, PredictOptions(**options)), output_path, as_json)
