"""`netlet info`."""

import click

from netlet.cli.field_options import format_value
from netlet.cli.options import json_option, model_argument
from netlet.cli.rendering import print_json, print_scores, print_table

MAX_LISTED_NAMES = 50  # of columns or classes; --json lists all


@click.command()
@model_argument
@json_option
def info(model_path: str, as_json: bool) -> None:
    """Print a model's type, columns, hyperparameters and score."""
    from netlet.workflows.describe import describe_model_file

    metadata = describe_model_file(model_path)
    if as_json:
        print_json(metadata)
        return
    column_types, parameters, layers, holdout_scores = (
        metadata.pop(name, None) for name in ("columns", "settings", "layers", "holdout_scores")
    )
    if classes := metadata.get("classes"):
        ellipsis = ", ..." if len(classes) > MAX_LISTED_NAMES else ""
        metadata["classes"] = ", ".join(map(str, classes[:MAX_LISTED_NAMES])) + ellipsis
    print_table("Model", [[name.replace("_", " "), format_value(value)] for name, value in metadata.items()])
    if column_types:
        rows = [list(item) for item in column_types.items()]
        if len(rows) > MAX_LISTED_NAMES:
            rows[MAX_LISTED_NAMES:] = [["...", ""]]
        print_table(f"Columns ({len(column_types):,})", rows)
    if parameters:
        print_table("Settings", [[name, format_value(value)] for name, value in parameters.items()])
    if layers:
        print_table("Layers", [[line] for line in layers])
    if holdout_scores:
        print_scores(f"Held-out score ({holdout_scores['rows']:,} rows)", holdout_scores)
