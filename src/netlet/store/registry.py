"""The registry of model types, and the function that loads a model file.

Classes and functions are named by strings and imported on first use, so that loading a network or a table
model does not import scikit-learn. A model file can select only the classes that are listed here.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

from netlet.errors import ModelFileError
from netlet.utils.atomic_write import StrPath

COMMON_COMMANDS = ("predict", "evaluate", "info")  # supported by every model type
DEFAULT_MODEL_TYPE = "table"
ENCODED_KIND = "encoded"


def resolve_path(path: str) -> Any:
    """Import and return the object at `path`, which has the form `module:name` relative to `netlet`."""
    return resolve_name(f"netlet.{path}")


@dataclass(frozen=True)
class FileKind:
    """Describe one value of the `kind` field of a model file."""

    class_path: str  # the class that saves it
    exporter_path: str | None = None  # the function that adds the model to an ONNX graph
    loaded_class_path: str | None = None  # a subclass that `load` returns instead
    encodable: bool = False  # it may be the estimator inside a file of the kind `encoded`


@dataclass(frozen=True)
class ModelSpec:
    """Describe one model type, which is a value of `netlet train --model`."""

    name: str
    file_kinds: Mapping[str, FileKind]
    predictor_path: str  # the `Predictor` class that adapts a loaded model
    trainer_path: str | None  # a `ModelTrainer`; None if the model type can be trained only in Python
    extra_commands: tuple[str, ...] = ()  # supported in addition to `COMMON_COMMANDS`
    config_path: str | None = None  # the dataclass of its hyperparameters, if not its estimator classes
    base_kind: str | None = None  # a file kind whose class reads all of `file_kinds` without scikit-learn

    def resolve_parameter_classes(self) -> list[type]:
        """Return the dataclasses whose fields are the hyperparameters. A classifier precedes a regressor."""
        paths = [self.config_path] if self.config_path else [k.class_path for k in self.file_kinds.values()]
        return [resolve_path(path) for path in paths]


def _describe_energy_model(name: str, kind: str, class_path: str, *extra_commands: str) -> ModelSpec:
    return ModelSpec(
        name,
        {kind: FileKind(f"estimators.energy.{class_path}")},
        "workflows.adapters.energy:EnergyPredictor",
        "workflows.adapters.unsupervised:TRAINER",
        extra_commands,
    )


_SPECS = (
    ModelSpec(
        "table",
        {
            "table": FileKind(
                "models.table.model:TableModel",
                "export.table:export_table_model",
                loaded_class_path="estimators.loaded_table:LoadedTableModel",
            ),
            "tabular-classifier": FileKind(
                "estimators.tabular:TabularClassifier", "export.table:export_table_model"
            ),
            "tabular-regressor": FileKind(
                "estimators.tabular:TabularRegressor", "export.table:export_table_model"
            ),
        },
        "workflows.adapters.table_predictor:TablePredictor",
        "workflows.adapters.table:TRAINER",
        extra_commands=("report",),
        config_path="models.table.config:TableConfig",
        base_kind="table",
    ),
    ModelSpec(
        "mlp",
        {
            "mlp-classifier": FileKind(
                "estimators.mlp.classifier:MLPClassifier",
                "export.arrays:export_mlp_classifier",
                encodable=True,
            ),
            "mlp-regressor": FileKind(
                "estimators.mlp.regressor:MLPRegressor", "export.arrays:export_mlp_regressor", encodable=True
            ),
        },
        "workflows.adapters.supervised:EstimatorPredictor",
        "workflows.adapters.supervised:TRAINER",
        extra_commands=("transform",),
    ),
    ModelSpec(
        "perceptron",
        {
            "perceptron": FileKind(
                "estimators.perceptron:Perceptron", "export.arrays:export_perceptron", encodable=True
            )
        },
        "workflows.adapters.supervised:EstimatorPredictor",
        "workflows.adapters.supervised:TRAINER",
    ),
    ModelSpec(
        "autoencoder",
        {
            "autoencoder": FileKind(
                "estimators.autoencoder:Autoencoder", "export.arrays:export_autoencoder", encodable=True
            )
        },
        "workflows.adapters.autoencoder:AutoencoderPredictor",
        "workflows.adapters.unsupervised:TRAINER",
        extra_commands=("transform",),
    ),
    _describe_energy_model("hopfield", "hopfield", "hopfield:Hopfield"),
    _describe_energy_model("boltzmann", "boltzmann", "boltzmann:BoltzmannMachine", "sample"),
    _describe_energy_model("rbm", "bernoulli-rbm", "rbm:BernoulliRBM", "transform", "sample"),
    _describe_energy_model("gaussian-rbm", "gaussian-rbm", "rbm:GaussianRBM", "transform", "sample"),
    _describe_energy_model("dbn", "dbn", "dbn:DBN", "transform", "sample"),
    ModelSpec(
        "conv",
        {
            "conv": FileKind(
                "models.conv.model:ImageModel",
                "export.arrays:export_image_model",
                loaded_class_path="estimators.loaded_image:LoadedImageModel",
            ),
            "conv-classifier": FileKind(
                "estimators.convolutional:ConvClassifier", "export.arrays:export_conv_classifier"
            ),
        },
        "workflows.adapters.image:ImagePredictor",
        "workflows.adapters.image:TRAINER",
        config_path="models.conv.config:ConvConfig",
    ),
    ModelSpec(
        "network",
        {"network": FileKind("network.network:Network", "export.arrays:export_network")},
        "workflows.adapters.supervised:EstimatorPredictor",
        trainer_path=None,
    ),
)
MODEL_SPECS = {spec.name: spec for spec in _SPECS}
TRAINABLE_MODEL_TYPES = tuple(spec.name for spec in _SPECS if spec.trainer_path)
FILE_KINDS = {name: kind for spec in _SPECS for name, kind in spec.file_kinds.items()} | {
    ENCODED_KIND: FileKind("estimators.encoded:EncodedModel", "export.table:export_encoded_model")
}


class ModelFile(NamedTuple):
    """A loaded model, with its type and the settings of its file."""

    model: Any
    spec: ModelSpec
    settings: Mapping[str, Any]


def resolve_model_class(kind: str) -> Any:
    """Return the class that saves files of this `kind`."""
    return resolve_path(FILE_KINDS[kind].class_path)


def find_file_kind(model: Any) -> str | None:
    """Return the kind of file that `model` is saved as, or None if its class is not registered."""
    kinds = {f"netlet.{kind.class_path}": name for name, kind in FILE_KINDS.items()}
    class_paths = (f"{cls.__module__}:{cls.__name__}" for cls in type(model).__mro__)
    return next((kinds[path] for path in class_paths if path in kinds), None)


def load_model_file(path: StrPath, prefer_base_kind: bool = False) -> ModelFile:
    """Read and validate the model file at `path`.

    With `prefer_base_kind`, build the model as its `ModelSpec.base_kind` if it has one.
    """
    from netlet.store import container  # imports NumPy, which `netlet --help` does not need

    kind, settings, arrays = container.read(path)
    inner_kind = settings.get("kind") if kind == ENCODED_KIND else kind
    spec = next((spec for spec in MODEL_SPECS.values() if inner_kind in list(spec.file_kinds)), None)
    if spec is None and (kind != ENCODED_KIND or isinstance(inner_kind, str)):
        raise ModelFileError(f"{path} holds a model of the unknown kind {inner_kind!r:.80}: upgrade netlet")
    file_kind = FILE_KINDS[(prefer_base_kind and spec and kind != ENCODED_KIND and spec.base_kind) or kind]
    model_class = resolve_path(file_kind.loaded_class_path or file_kind.class_path)
    with container.translate_load_errors(path, kind):
        if spec is None:
            raise ValueError(f"the setting 'kind' must be a string, got {inner_kind!r:.80}")
        return ModelFile(model_class.from_state(settings, arrays), spec, settings)


def load(path: StrPath) -> Any:
    """Return the network or estimator that was saved at `path`. No code from the file is run.

    Raises `ModelFileError` if the file is missing, corrupt, not a netlet model, or from a newer netlet.
    """
    return load_model_file(path).model
