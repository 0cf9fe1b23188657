"""`netlet report`."""

from typing import Any

import click

from netlet.cli.options import (
    ReadOptionsCommand,
    data_argument,
    jobs_option,
    model_argument,
    true_target_option,
)
from netlet.workflows.options import PredictOptions


@click.command(cls=ReadOptionsCommand)
@model_argument
@data_argument
@click.option("--out", "output_path", required=True, metavar="FILE.html", help="The report to write.")
@true_target_option
@jobs_option
def report(model_path: str, data_path: str, output_path: str, **options: Any) -> None:
    """Write an HTML evaluation report of a table model on DATA.

    Use a test set. Without one, use `netlet train --report`, which reports out-of-fold predictions.
    """
    from netlet.workflows.report import report_model

    report_model(model_path, data_path, output_path, PredictOptions(**options))
