"""Score a saved model on a file."""

from netlet.metrics.scores import Scores
from netlet.workflows.chunked_input import retry_on_schema_change
from netlet.workflows.options import DEFAULT_PREDICT_OPTIONS, PredictOptions
from netlet.workflows.predictor import load_predictor


def evaluate_model(
    model_path: str, data_path: str, options: PredictOptions = DEFAULT_PREDICT_OPTIONS
) -> Scores:
    """Return the scores for the table or images at `data_path`, with the keys of `netlet evaluate --json`."""
    predictor = load_predictor(model_path, "evaluate", options)
    batches = predictor.open_input(data_path, "evaluate")
    return retry_on_schema_change(lambda: predictor.evaluate(batches()))
