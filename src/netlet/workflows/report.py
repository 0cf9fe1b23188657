"""Write the HTML report of a table model."""

import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import polars as pl

from netlet.data.reading import Pieces, find_column
from netlet.errors import NetletWarning
from netlet.utils.log import get_message_handler, log_message, redirect_messages
from netlet.workflows.options import DEFAULT_PREDICT_OPTIONS, PredictOptions
from netlet.workflows.output_files import STANDARD_STREAM, check_report_path

if TYPE_CHECKING:
    from netlet.models.table.evaluation import Evaluation


class ReportWriter:
    """Collect the messages about the table at `data_path`, and write them with the report."""

    def __init__(self, data_path: str) -> None:
        self._data_name = "standard input" if data_path == STANDARD_STREAM else os.path.basename(data_path)
        self._notes: list[str] = []

    def collect_notes(self) -> AbstractContextManager[object]:
        """Add the messages inside the `with` block to the report, as well as logging them."""
        outer_handler = get_message_handler()

        def handle_message(message: str, category: type[NetletWarning]) -> None:
            self._notes.append(message)
            outer_handler(message, category)

        return redirect_messages(handle_message)

    def write(self, report_path: str, evaluation: Evaluation, frame: pl.DataFrame, **options: Any) -> None:
        """Write the report for an `evaluation` on rows of `frame`. `options` go to `write_report`."""
        from netlet.report import write_report

        write_report(report_path, evaluation, frame, self._data_name, notes=self._notes, **options)
        log_message(f"wrote the report to {report_path}")


def report_model(
    model_path: str, data_path: str, report_path: str, options: PredictOptions = DEFAULT_PREDICT_OPTIONS
) -> None:
    """Evaluate a saved table model on the table at `data_path`, and write the report to `report_path`."""
    check_report_path(report_path, data_path, model_path)

    from netlet.models.table.evaluation import Evaluation
    from netlet.workflows.predictor import load_predictor

    model, writer = load_predictor(model_path, "report", options).model_file.model, ReportWriter(data_path)
    target_name = options.target or model.target.name
    column_types = {target_name: model.target.parse_type} | model.encoder.column_types
    reader = Pieces(data_path, None, types=column_types, style=model.encoder.locale, **options.read_options)
    frame = reader.read_all()
    with writer.collect_notes():
        evaluation = Evaluation.from_model(
            model, frame, frame[find_column(target_name, frame.columns, "target column")]
        )
    writer.write(report_path, evaluation, frame)
