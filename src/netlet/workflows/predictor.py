"""The interface through which the workflows use a trained model of any type."""

from collections.abc import Collection, Iterable
from typing import Any, Literal, Protocol

from netlet import store
from netlet.errors import InputError
from netlet.metrics.scores import Scores
from netlet.store.registry import COMMON_COMMANDS, MODEL_SPECS, ModelFile, load_model_file, resolve_path
from netlet.utils.log import log_message
from netlet.utils.typing import Array
from netlet.workflows.chunked_input import Batch, BatchSource, Columns
from netlet.workflows.options import DEFAULT_PREDICT_OPTIONS, PredictOptions, reject_unsupported_options
from netlet.workflows.output_files import INTERRUPTED_KEY

type InputPurpose = Literal["predict", "evaluate", "transform"]


class Predictor(Protocol):
    """Adapt a model to the workflows. The class that `ModelSpec.predictor_path` names implements this.

    Its constructor takes a `ModelFile` and the `PredictOptions` that apply to every method.
    """

    model_file: ModelFile
    options: PredictOptions
    supported_options: Collection[str]  # fields of `PredictOptions`

    def open_input(self, data_path: str, purpose: InputPurpose) -> BatchSource:
        """Return a source of the encoded rows at `data_path`. Batches for "evaluate" include the target."""

    def predict_encoded(self, features: Array) -> Array:
        """Return the model's outputs for encoded rows, of shape (row_count, output_count)."""

    def predict_columns(self, features: Array) -> Columns:
        """Return the output columns of `netlet predict` for encoded rows."""

    def evaluate(self, batches: Iterable[Batch]) -> Scores:
        """Return the scores of one pass over the input."""

    def describe(self) -> dict[str, Any]:
        """Return the model's metadata, with the keys of `netlet info --json`."""


class Transformer(Predictor, Protocol):
    """The predictor of a model type that supports the command `transform`."""

    def transform_encoded(self, features: Array) -> Array:
        """Return the learned representation of encoded rows, of shape (row_count, unit_count)."""


class Sampler(Predictor, Protocol):
    """The predictor of a model type that supports the command `sample`."""

    def sample_columns(self, row_count: int, seed: int) -> Columns:
        """Return generated rows, under the names of the training columns."""


def create_predictor(model_file: ModelFile, options: PredictOptions = DEFAULT_PREDICT_OPTIONS) -> Predictor:
    predictor: Predictor = resolve_path(model_file.spec.predictor_path)(model_file, options)
    return predictor


def load_predictor(
    model_path: str, command: str = "predict", options: PredictOptions = DEFAULT_PREDICT_OPTIONS
) -> Predictor:
    """Load a model file. Raise `InputError` if its model type does not support `command` or `options`."""
    model_file = load_model_file(model_path, prefer_base_kind=True)
    model_type = model_file.spec.name
    if command not in COMMON_COMMANDS + model_file.spec.extra_commands:
        valid_types = ", ".join(name for name, spec in MODEL_SPECS.items() if command in spec.extra_commands)
        raise InputError(
            f"{model_path} is a model of the type {model_type}, but `{command}` supports only: {valid_types}"
        )
    with store.translate_load_errors(model_path, model_type):
        predictor = create_predictor(model_file, options)
    reject_unsupported_options(options, predictor.supported_options, f"the model type {model_type}")
    if model_file.settings.get(INTERRUPTED_KEY) and command != "info":
        log_message(f"the training of {model_path} was interrupted, so the model is unfinished")
    return predictor


def number_columns(prefix: str, matrix: Array) -> Columns:
    """Return the columns of `matrix` under the names `prefix_1`, `prefix_2`, and so on."""
    return {f"{prefix}_{index}": column for index, column in enumerate(matrix.T, 1)}
