"""Print the results of workflows to standard output, as aligned text or as JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from netlet.cli.console import style_text
from netlet.utils.formatting import format_score_rows

if TYPE_CHECKING:
    from netlet.workflows.results import ColumnSummary, TaskSummary, TrainingResult

MAX_LISTED_COLUMNS = 200


def print_json(result: Mapping[str, Any]) -> None:
    click.echo(json.dumps(_convert_to_json(result)))


def _convert_to_json(value: Any) -> Any:
    """Convert NumPy arrays to lists, non-finite floats to None, and other objects to strings."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(name): _convert_to_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, ["", *row], [0, *widths], strict=True)).rstrip() for row in rows)
    click.echo("\n".join([style_text(title, bold=True), *lines]))


def print_scores(title: str, scores: Mapping[str, Any]) -> None:
    print_table(title, [["", "model", "95% margin", "baseline"], *format_score_rows(scores, "+/-")])
    click.echo(f"  The baseline always predicts the {'mean' if 'rmse' in scores else 'most frequent class'}.")


def print_task(task: TaskSummary) -> None:
    name, classes = task.target.name, task.target.classes
    if classes:
        click.echo(f"Task: classification of {name!r} into {len(classes):,} classes")
    else:
        click.echo(f"Task: regression of {name!r}")
    if task.inference_reason:
        click.echo(f"  Inferred because {task.inference_reason}.")
        click.echo(f"  Override with --task {'regression' if classes else 'classification'}.")


def print_columns(columns: ColumnSummary) -> None:
    rows = [list(item) for item in columns.descriptions.items()]
    if (omitted_count := len(rows) - MAX_LISTED_COLUMNS) > 0:
        rows[MAX_LISTED_COLUMNS:] = [["...", f"and {omitted_count:,} more"]]
    print_table(f"Columns ({columns.used_count:,} used)", rows)


def print_holdout_scores(task: TaskSummary, scores: Mapping[str, Any], title: str = "Held-out score") -> None:
    description = f"{scores['rows']:,} rows{task.describe_split()}"
    if "excluded_rows" in scores:
        description += f"; {scores['excluded_rows']:,} with an extreme target excluded"
    print_scores(f"{title} ({description})", scores)


def print_training_result(result: TrainingResult) -> None:
    model = result.model
    if result.task and result.columns:
        print_task(result.task)
        print_columns(result.columns)
        if model.holdout_scores:
            print_holdout_scores(result.task, model.holdout_scores)
    elif result.model_type == "conv":
        click.echo(
            f"Task: classification of {result.data_shape[0]:,} images into {len(model.classes):,} classes"
        )
        click.echo(model.network.summary())
        if model.holdout_scores:
            print_scores(f"Held-out score ({model.holdout_scores['rows']:,} images)", model.holdout_scores)
    else:
        row_count, column_count = result.data_shape
        click.echo(f"Task: {result.model_type} of {row_count:,} rows and {column_count:,} columns")
        if result.columns:
            print_columns(result.columns)
        click.echo("  Use `netlet evaluate` to score it on a test set.")
