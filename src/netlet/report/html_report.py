"""Compute the contents of the report from a model's evaluation, and render `template.html` with them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from netlet import plot
from netlet.data.frame_conversion import count_missing_values
from netlet.data.profiling import DatasetProfile
from netlet.data.reading import match_columns
from netlet.metrics.classification import compute_class_scores
from netlet.metrics.scores import Scores, compute_baseline_prediction, compute_summary_scores
from netlet.models.table.evaluation import Evaluation
from netlet.plot.feature_effects import draw_partial_dependence
from netlet.report.cells import format_cells
from netlet.report.figures import LARGE_SIZE, SMALL_SIZE, SQUARE_SIZE, render_svg
from netlet.utils.atomic_write import StrPath, write_atomically
from netlet.utils.formatting import format_fixed, format_score_rows, format_significant, format_truncated_list

# The size of the table of the largest errors.
ERROR_ROW_COUNT = 10
ERROR_FEATURE_COUNT = 4


def write_report(
    path: StrPath,
    evaluation: Evaluation,
    frame: pl.DataFrame,
    data_name: str,
    *,
    is_out_of_fold: bool = False,
    split_description: str = "",
    notes: Sequence[str] = (),
    profile: DatasetProfile | None = None,
) -> None:
    """Write the HTML report for an `evaluation` on rows of `frame`, which the text calls `data_name`.

    is_out_of_fold: Whether `evaluation` holds the out-of-fold predictions from training.
    split_description: How the rows were held out, if not at random.
    notes: The messages that were logged during reading and training.
    profile: The profile of a streamed table, of which `frame` is the sample.
    """
    model = evaluation.model
    data_scores = None
    if not is_out_of_fold:
        baseline = _get_baseline_prediction(evaluation)
        data_scores = compute_summary_scores(model.task, evaluation.y, evaluation.outputs, baseline)
    importances, importance_row_count = evaluation.compute_importances()
    frame_names = match_columns(model.encoder.column_types, frame.columns)
    inputs = pl.DataFrame({name: frame[frame_name] for name, frame_name in frame_names.items()})
    top_features = [inputs[name] for name in list(importances)[:ERROR_FEATURE_COUNT]]
    error_header, error_rows = _build_error_table(evaluation, top_features, profile)
    null_counts = profile.null_counts if profile else count_missing_values(inputs)
    # The context holds only built-in types, so the template does not depend on any class's attribute names.
    context: dict[str, Any] = {
        "target_name": model.target.name,
        "is_classification": bool(evaluation.labels),
        "class_names": list(map(str, model.target.classes)),
        "feature_count": len(model.encoder.columns),
        "data_name": data_name,
        "split_description": split_description,
        "notes": list(dict.fromkeys(notes)),
        "holdout_scores": model.holdout_scores,
        "is_better_than_baseline": _is_better_than_baseline(model.holdout_scores),
        "data_scores": data_scores,
        "is_training_data": not is_out_of_fold and _is_likely_training_data(evaluation),
        "importances": importances,
        "importance_row_count": importance_row_count,
        "dependence_figures": _render_dependence_figures(evaluation, importances),
        "error_header": error_header,
        "error_rows": error_rows,
        "column_descriptions": list(model.encoder.describe_columns(null_counts).items()),
    }
    if evaluation.labels:
        context |= _build_classification_context(evaluation)
    else:
        draw_residuals = partial(plot.residuals, evaluation.y, evaluation.outputs)
        context["residual_figure"] = render_svg(draw_residuals, SQUARE_SIZE)
    html = _render_template(context)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, "utf-8", errors="replace")


def _render_template(context: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_fixed": format_fixed,
        "format_significant": format_significant,
        "format_truncated_list": format_truncated_list,
        "format_score_rows": format_score_rows,
        "format_integer": "{:,}".format,
        "format_percent": "{:.1%}".format,
    }
    return environment.get_template("template.html").render(context)


def _get_baseline_prediction(evaluation: Evaluation) -> Any:
    """Return the model's baseline prediction, padded with zeros for classes that are absent from training."""
    baseline = evaluation.model.baseline
    return np.pad(baseline, (0, evaluation.outputs.shape[1] - len(baseline)))


def _is_better_than_baseline(scores: Scores) -> bool:
    """Return whether the RMSE or the log loss is below the baseline's by more than its margin of error."""
    metric = "rmse" if "rmse" in scores else "log_loss"
    loss, margin, baseline_loss = scores[metric], scores[f"{metric}_margin"], scores[f"baseline_{metric}"]
    return None not in (loss, margin, baseline_loss) and loss + margin < baseline_loss


def _is_likely_training_data(evaluation: Evaluation) -> bool:
    """Return whether the evaluated rows have exactly the target mean or class frequencies of training.

    A model stores no rows, but other data rarely has the same statistics.
    """
    data_baseline = compute_baseline_prediction(evaluation.y, len(evaluation.labels))
    training_baseline = _get_baseline_prediction(evaluation)
    has_enough_rows = len(evaluation.y) >= evaluation.model.holdout_scores["rows"]
    return has_enough_rows and np.allclose(data_baseline, training_baseline, rtol=1e-12, atol=0)


def _build_classification_context(evaluation: Evaluation) -> dict[str, Any]:
    """Return the template variables for ROC AUC, per-class scores, confusion matrix and calibration."""
    y, probabilities = evaluation.y, evaluation.outputs
    scores = compute_class_scores(y, probabilities, list(map(str, evaluation.labels)))
    # By ascending recall, with the classes that have no rows last.
    sorted_classes = sorted(
        scores["classes"].items(), key=lambda item: (not item[1]["rows"], item[1]["recall"] or 0)
    )
    labels = np.array(evaluation.labels)
    draw_confusion = partial(plot.confusion, labels[y], labels[probabilities.argmax(axis=1)])
    draw_calibration = partial(plot.calibration, labels[y], probabilities, labels)
    return {
        "roc_auc": scores["roc_auc"],
        "class_rows": [
            [
                name,
                f"{metrics['rows']:,}",
                format_fixed(metrics["recall"]),
                format_fixed(metrics["precision"]),
            ]
            for name, metrics in sorted_classes
        ],
        "confusion_figure": render_svg(draw_confusion, SQUARE_SIZE if len(labels) < 7 else LARGE_SIZE),
        "calibration_figure": render_svg(draw_calibration, SQUARE_SIZE),
    }


def _render_dependence_figures(
    evaluation: Evaluation, importances: dict[str, float]
) -> list[tuple[str, str]]:
    """Return the column name and the partial dependence SVG of each of the most important features.

    The figures have a common prediction axis, because autoscaling would make a weak effect look strong.
    """
    dependences, target = evaluation.compute_dependences(importances), evaluation.model.target
    limits = []
    for dependence in dependences:
        plotted_means = dependence.means[:, 1:] if len(target.classes) == 2 else dependence.means
        limits += [plotted_means.min(), plotted_means.max()]
    draw_plot = partial(
        draw_partial_dependence, target_name=target.name, classes=target.classes, prediction_limits=limits
    )
    return [
        (dependence.name, render_svg(partial(draw_plot, dependence), SMALL_SIZE))
        for dependence in dependences
    ]


def _build_error_table(
    evaluation: Evaluation, features: list[pl.Series], profile: DatasetProfile | None
) -> tuple[list[str], list[list[object]]]:
    """Return the header and the rows of the table of the largest errors, with the values of `features`.

    Classification lists the misclassified rows with the lowest probability of the true class, and regression
    the rows with the largest absolute residual.
    """
    labels, y, outputs = evaluation.labels, evaluation.y, evaluation.outputs
    if labels:
        predictions, true_class_probabilities = outputs.argmax(axis=1), outputs[np.arange(len(y)), y]
        misclassified = np.flatnonzero(predictions != y)
        order = np.argsort(true_class_probabilities[misclassified], kind="stable")
        indices = misclassified[order[:ERROR_ROW_COUNT]]
        header = ["Row", "True class", "Predicted class", "Probability of true class"]
        prediction_cells = [
            [labels[y[i]], labels[predictions[i]], format_fixed(true_class_probabilities[i])] for i in indices
        ]
    else:
        residuals = y - outputs[:, 0]
        indices = np.argsort(-np.abs(residuals), kind="stable")[:ERROR_ROW_COUNT]
        header = ["Row", "Actual", "Predicted", "Residual"]
        prediction_cells = [
            [format_significant(y[i]), format_significant(outputs[i, 0]), format_significant(residuals[i])]
            for i in indices
        ]
    header += [series.name for series in features]
    frame_rows = evaluation.row_indices[indices].tolist()
    columns = {column.name: column for column in evaluation.model.encoder.columns}
    feature_columns = [format_cells(columns[series.name], series, frame_rows) for series in features]
    table_rows = []
    for frame_row, cells, *feature_cells in zip(frame_rows, prediction_cells, *feature_columns, strict=True):
        file_row = profile.row_indices[frame_row] if profile else frame_row
        table_rows.append([f"{file_row + 1:,}", *cells, *feature_cells])
    return header, table_rows
