"""`netlet evaluate`."""

from typing import Any

import click

from netlet.cli.options import (
    ReadOptionsCommand,
    data_argument,
    jobs_option,
    json_option,
    memory_option,
    model_argument,
    true_target_option,
)
from netlet.cli.rendering import print_json, print_scores, print_table
from netlet.utils.formatting import format_fixed, format_significant
from netlet.workflows.options import PredictOptions

MAX_CONFUSION_CLASSES = 30  # a larger confusion matrix is printed only by --json


@click.command(cls=ReadOptionsCommand)
@model_argument
@data_argument
@true_target_option
@click.option(
    "--importance", is_flag=True, help="Also compute the permutation feature importance of each column."
)
@memory_option
@json_option
@jobs_option
def evaluate(model_path: str, data_path: str, as_json: bool, **options: Any) -> None:
    """Score a model on the labeled table or images in DATA.

    Use a test set: scores on the training rows overestimate performance.
    """
    from netlet.workflows.evaluate import evaluate_model

    scores = evaluate_model(model_path, data_path, PredictOptions(**options))
    title = f"Score ({scores['rows']:,} rows)"
    if as_json:
        print_json(scores)
    elif not scores.keys() & {"accuracy", "rmse"}:
        _print_unsupervised_scores(title, scores)
    else:
        print_scores(title, scores)
        if "classes" in scores:
            _print_class_scores(scores)
        if "importance" in scores:
            loss_name = "log loss" if "classes" in scores else "RMSE"
            rows = [[name, format_significant(increase)] for name, increase in scores["importance"].items()]
            print_table(f"Permutation importance (increase in {loss_name})", rows)


def _print_unsupervised_scores(title: str, scores: dict[str, Any]) -> None:
    rows = [
        [
            name.replace("_", " "),
            format_significant(scores[name]),
            f"+/- {format_significant(scores[f'{name}_margin'])}",
        ]
        for name in scores
        if f"{name}_margin" in scores
    ]
    print_table(title, [["", "mean", "95% margin"], *rows])


def _print_class_scores(scores: dict[str, Any]) -> None:
    classes = scores["classes"]
    rows = [
        [name, f"{metrics['rows']:,}", format_fixed(metrics["precision"]), format_fixed(metrics["recall"])]
        for name, metrics in classes.items()
    ]
    print_table(
        f"Classes (ROC AUC {format_fixed(scores['roc_auc'])})", [["", "rows", "precision", "recall"], *rows]
    )
    if len(classes) <= MAX_CONFUSION_CLASSES:
        rows = [[name, *map(str, row)] for name, row in zip(classes, scores["confusion_matrix"], strict=True)]
        print_table("Confusion matrix (rows: true class, columns: predicted class)", [["", *classes], *rows])
