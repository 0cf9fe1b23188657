"""`netlet train`."""

from typing import Any

import click

from netlet.cli.console import exit_if_interrupted
from netlet.cli.model_options import ModelTypeCommand, declare_model_option
from netlet.cli.options import (
    data_argument,
    dataset_options,
    declare_column_option,
    jobs_option,
    json_option,
    memory_option,
    model_output_option,
    seed_option,
)
from netlet.cli.rendering import print_json, print_training_result
from netlet.store.registry import TRAINABLE_MODEL_TYPES
from netlet.workflows.options import TrainOptions


@click.command(cls=ModelTypeCommand)
@data_argument
@declare_model_option(TRAINABLE_MODEL_TYPES)
@declare_column_option(
    "--target", help="The column to predict; for image arrays, the array or file of labels."
)
@model_output_option
@dataset_options
@click.option(
    "--time-limit", type=float, metavar="SECONDS", help="Shorten training to finish within this time."
)
@click.option(
    "--report", metavar="FILE.html", help="Also write an HTML report of the out-of-fold evaluation."
)
@click.option(
    "--image-size",
    type=click.IntRange(min=1),
    metavar="PIXELS",
    help="Downscale image files so that the longer dimension has this size.",
)
@memory_option
@click.option("--resume", is_flag=True, help="Resume an interrupted run from its checkpoint.")
@click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Train on the workers of this Dask scheduler; `local` starts a cluster.",
)
@click.option(
    "--scratch",
    metavar="DIRECTORY",
    help="The directory for the temporary files of a streamed table.  [default: the directory of --out]",
)
@seed_option
@json_option
@jobs_option
def train(data_path: str, output_path: str, model_type: str, as_json: bool, **options: Any) -> None:
    """Train a model on the table or images in DATA, and save it.

    Prints how each column was parsed, and the held-out score next to that of a constant baseline.

    The model types `table` (a cross-validated ensemble of networks), `mlp` (multilayer perceptron) and
    `perceptron` predict a column, and `conv` (convolutional network) classifies images. The others are
    unsupervised; `rbm` is a restricted Boltzmann machine, and `dbn` a deep belief network.
    With --model TYPE, --help also lists the hyperparameters of that model type.
    """
    from netlet.workflows.train import train_model

    result = train_model(data_path, output_path, TrainOptions(**options), model_type)
    if as_json:
        from netlet.workflows.describe import describe_training_result

        print_json(describe_training_result(result))
    else:
        print_training_result(result)
    exit_if_interrupted(result.stop_reason)
