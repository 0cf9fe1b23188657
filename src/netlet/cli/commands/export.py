"""`netlet export`."""

import click

from netlet.cli.options import model_argument


@click.command()
@model_argument
@click.option("--out", "output_path", required=True, metavar="FILE.onnx", help="The file to write.")
def export(model_path: str, output_path: str) -> None:
    """Export a model to ONNX, with its preprocessing and labels."""
    from netlet.workflows.export import export_model

    export_model(model_path, output_path)
