"""An MLP with its input and target scalers: construction, prediction and serialization."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from netlet.data.outliers.limits import FeatureLimits
from netlet.kernels.mlp.sparse import BLOCK_ROWS
from netlet.models.mlp.layers import (
    SPARSE_INPUT_SHAPE,
    LossAccumulator,
    ScaledDense,
    SparseDense,
    create_sparse_dataset,
)
from netlet.models.mlp.sampler import EpochSampler
from netlet.models.mlp.scaler import RunningScaler
from netlet.models.mlp.training_state import MLPTrainingState
from netlet.network import state_dict
from netlet.network.architecture import NetworkArchitecture
from netlet.network.builder import MODE_OUTPUTS
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.layers.base import Layer
from netlet.network.layers.dense import Dense
from netlet.network.layers.dropout import Dropout
from netlet.network.layers.normalization import BatchNorm
from netlet.network.network import Network
from netlet.network.state import copy_padded
from netlet.store.pickling import reduce_model
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer

LOSS_BY_OUTPUT_ACTIVATION = {
    "identity": "squared_error",
    "exp": "poisson",
    "logistic": "cross_entropy",
    "softmax": "cross_entropy",
}
_MAX_DENSE_BLOCK_SIZE = 2**20  # values of a sparse matrix that are converted to dense at once
_MAX_CACHED_WEIGHT_COUNT = 2**20  # a larger float32 copy of the model is not kept between fits
_MAX_FLOAT32_FACTOR = 1e20  # sparse values are converted to float32 before they are scaled

# The model file's key for each field of `MLPArchitecture`, in order. The keys are part of the file format.
_ARCHITECTURE_KEYS = "sizes", "activation", "output", "dropout", "batch_norm", "dtype", "input_dropout"


class MLPArchitecture(NamedTuple):
    """The hyperparameters that determine an MLP's layers."""

    layer_sizes: tuple[int, ...]  # the input count, each hidden layer's unit count, and the output count
    activation: str
    output_activation: str  # a key of LOSS_BY_OUTPUT_ACTIVATION
    dropout: float
    batch_norm: bool
    dtype: str
    input_dropout: float = 0.0


class MLPModel:
    """An MLP, its scalers, and the state that a later fit needs to resume."""

    def __init__(
        self, architecture: MLPArchitecture, seed: int, scalers: Sequence[RunningScaler] = ()
    ) -> None:
        self.architecture = architecture
        input_count, *_, output_count = architecture.layer_sizes
        self.input_scaler, self.target_scaler = scalers or (
            RunningScaler(input_count, is_target=False),
            RunningScaler(output_count, is_target=True),
        )
        self.loss_accumulator = LossAccumulator(
            output_losses=copy_padded(np.zeros((1, output_count)), architecture.dtype),
            penalties=np.zeros((1, -(-input_count // BLOCK_ROWS))),
        )
        self.network = Network(
            [*self._create_layers(is_sparse=False, depth=None)],
            input_count,
            LOSS_BY_OUTPUT_ACTIVATION[architecture.output_activation],
            dtype=architecture.dtype,
            random_state=seed,
        )
        self.network_state, self.dtype, self.seed = self.network.executor.state, self.network.dtype, seed
        self.input_limits: FeatureLimits | None = None  # set only if the training data had outliers
        self.training_state = MLPTrainingState()
        self.last_weights: list[Array] | None = None  # of the last epoch, if early stopping restored the best
        self.sampler: EpochSampler | None = None  # reproducible from the seed, so it is never saved
        self._float32_model: MLPModel | None = None
        self._executors: dict[tuple[bool, int | None], Executor] = {(False, None): self.network.executor}

    @property
    def is_regression(self) -> bool:
        return self.architecture.output_activation in ("identity", "exp")

    def _create_layers(self, is_sparse: bool, depth: int | None) -> Iterator[Layer]:
        """Yield all layers, or those up to the end of hidden layer `depth`, counted from 1."""
        sizes, hidden_activation, output_activation, dropout, batch_norm, _, input_dropout = self.architecture
        table, penalties = self.input_scaler.table, self.loss_accumulator.penalties
        yield self.loss_accumulator
        for index, unit_count in enumerate(sizes[1:][:depth]):
            is_hidden = index < len(sizes) - 2
            activation = ("identity" if batch_norm else hidden_activation) if is_hidden else output_activation
            if index:
                yield Dense(unit_count, activation, init="zeros")
            elif is_sparse:
                yield SparseDense(unit_count, activation, scaling_table=table, penalties=penalties)
            else:
                yield ScaledDense(
                    unit_count, activation, init="zeros", scaling_table=table, input_dropout=input_dropout
                )
            if is_hidden and batch_norm:
                yield BatchNorm(hidden_activation)
            if is_hidden and dropout:
                yield Dropout(dropout)

    def prepare_input(self, X: Any, depth: int | None = None) -> tuple[Executor, ArrayDataset]:
        """Return the executor for `X`, which is an array or a CSR matrix, and `X` as its dataset."""
        is_sparse = not isinstance(X, np.ndarray)
        if (is_sparse, depth) not in self._executors:
            input_shape = SPARSE_INPUT_SHAPE if is_sparse else self.network.input_shape
            loss = "squared_error" if depth else self.network.loss
            architecture = NetworkArchitecture.from_layers(
                [*self._create_layers(is_sparse, depth)], input_shape, loss
            )
            self._executors[is_sparse, depth] = Executor(architecture, self.network_state)
        dataset = create_sparse_dataset(X, self.dtype) if is_sparse else ArrayDataset(X)
        return self._executors[is_sparse, depth], dataset

    def apply_input_limits(self, X: Any) -> Any:
        """Return `X` with values beyond `input_limits` replaced. NaN and infinity stay, to raise later."""
        assert self.input_limits is not None
        has_infinity = np.isinf(X if isinstance(X, np.ndarray) else X.data).any()
        return X if has_infinity else self.input_limits.replace_outliers(X)

    def predict(self, X: Any, n_jobs: int | None, depth: int | None = None) -> Array:
        """Return (rows, outputs) in the target's units, or the activations of hidden layer `depth`."""
        Y: Array
        if self.input_limits:
            X = self.apply_input_limits(X)
        if depth is None and type(X) is np.ndarray:
            Y = self.network.predict(X, n_jobs)
        else:
            executor, dataset = self.prepare_input(X, depth)
            # Centering needs dense rows. They fit in memory, since such a model was trained on dense rows.
            if dataset.extra_matrices and self.input_scaler.is_centering:
                step = max(_MAX_DENSE_BLOCK_SIZE // X.shape[1], 1)
                blocks = (X[start : start + step].toarray() for start in range(0, X.shape[0], step))
                return np.concatenate([self.predict(block, n_jobs, depth) for block in blocks])
            (Y,) = executor.compute_outputs(MODE_OUTPUTS, dataset, n_jobs)
        if self.target_scaler.is_active and not depth:
            Y = Y / self.target_scaler.factor + self.target_scaler.center
            needs_float64 = float in (X.dtype, self.dtype) or self.target_scaler.needs_float64
            return np.asarray(Y, float if needs_float64 else np.float32)
        return Y if Y.dtype == X.dtype else Y.astype(float, copy=False)

    def copy_with_architecture(self, architecture: MLPArchitecture) -> MLPModel:
        """Return a copy with `architecture`. It keeps the scalers, and the weights if the sizes are equal."""
        model = MLPModel(architecture, self.seed)
        model.input_scaler.set_state(self.input_scaler.get_state())
        model.target_scaler.set_state(self.target_scaler.get_state())
        if architecture.layer_sizes == self.architecture.layer_sizes:
            model._copy_training_state(self)
        model.training_state, model.input_limits = copy(self.training_state), self.input_limits
        return model

    @contextmanager
    def use_training_precision(self) -> Iterator[MLPModel]:
        """Yield the model on which to take gradient steps: this one, or a float32 copy that is copied back.

        Scaled data has a magnitude near 1, and no scikit-learn result to match. So it trains in float32,
        twice as fast, with rounding far below the gradient noise. Prediction keeps this model's dtype.
        """
        is_scaled, factor = (
            self.input_scaler.is_active or self.target_scaler.is_active,
            self.input_scaler.factor,
        )
        if not (
            is_scaled
            and self.dtype == float
            and 1 / _MAX_FLOAT32_FACTOR < factor.min() <= factor.max() < _MAX_FLOAT32_FACTOR
        ):
            yield self
            return
        architecture = self.architecture._replace(dtype="float32")
        float32_model = self._float32_model or MLPModel(
            architecture, self.seed, (self.input_scaler, self.target_scaler)
        )
        is_small = len(self.network_state.weights) < _MAX_CACHED_WEIGHT_COUNT
        self._float32_model = float32_model if is_small else None
        float32_model._copy_training_state(self)
        yield float32_model
        self._copy_training_state(float32_model)

    def _copy_training_state(self, source: MLPModel) -> None:
        """Copy the weights and the training state of `source`, which has the same layer sizes."""
        state_dict.load_state(
            *state_dict.serialize_state(source.network_state, source.network.history), self.network_state
        )
        self.training_state, self.last_weights = source.training_state, source.last_weights

    def take_snapshot(self) -> Callable[[], None]:
        """Return a function that restores the model to its current state."""
        restore_network_state = self.network_state.take_snapshot()
        training_state, last_weights = copy(self.training_state), self.last_weights
        scalers = [
            (scaler, vars(scaler).copy(), scaler.table.copy())
            for scaler in (self.input_scaler, self.target_scaler)
        ]
        curves = [
            (value, len(value)) for value in vars(self.training_state).values() if isinstance(value, list)
        ]

        def restore_snapshot() -> None:
            restore_network_state()
            self.training_state, self.last_weights, self.sampler = training_state, last_weights, None
            for scaler, attributes, table in scalers:
                vars(scaler).update(attributes)
                scaler.table[:] = table
            for curve, length in curves:
                del curve[length:]

        return restore_snapshot

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the JSON metadata and the named arrays that `from_state` takes."""
        training_metadata, arrays = state_dict.serialize_state(self.network_state, self.network.history)
        for prefix, scaler in {"inputs": self.input_scaler, "targets": self.target_scaler}.items():
            arrays |= {f"{prefix}/{key}": array for key, array in scaler.get_state().items()}
        arrays |= {f"latest/{index}": array for index, array in enumerate(self.last_weights or ())}
        if self.input_limits:
            arrays["inputs/limits"] = self.input_limits.table
        metadata = {
            "architecture": dict(zip(_ARCHITECTURE_KEYS, self.architecture, strict=True)),
            "seed": self.seed,
            "training": training_metadata,
            "progress": self.training_state.get_state(),
        }
        return metadata, arrays

    @classmethod
    def from_state(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Validate the contents of a model file, and return the model."""
        field_names = dict(zip(_ARCHITECTURE_KEYS, MLPArchitecture._fields, strict=True))
        architecture = MLPArchitecture(
            **{field_names[key]: value for key, value in dict(metadata["architecture"]).items()}
        )
        sizes, arrays_per_layer = tuple(architecture.layer_sizes), 6 if architecture.batch_norm else 2
        for layer, expected_shape in enumerate(pairwise(sizes)):  # before untrusted sizes allocate memory
            if (shape := arrays[f"weights/{layer * arrays_per_layer}"].shape) != expected_shape:
                raise ValueError(
                    f"the weights of layer {layer} must have shape {expected_shape}, got {shape}"
                )
        if (seed := check_integer("seed", metadata["seed"], minimum=0)) >= 2**32:
            raise ValueError(f"seed must be less than 2**32, got {seed}")
        model = cls(architecture._replace(layer_sizes=sizes), metadata["seed"])
        state_dict.load_state(metadata["training"], arrays, model.network_state)
        for prefix, scaler in {"inputs": model.input_scaler, "targets": model.target_scaler}.items():
            scaler.set_state({key: arrays[f"{prefix}/{key}"] for key in scaler.get_state()})
        if "inputs/limits" in arrays:
            model.input_limits = FeatureLimits(arrays["inputs/limits"])
            if (column_count := model.input_limits.table.shape[1]) != sizes[0]:
                raise ValueError(f"inputs/limits must have {sizes[0]} columns, got {column_count}")
        if "latest/0" in arrays:
            model.last_weights = [
                arrays[f"latest/{i}"] for i in range(len(model.network_state.parameter_slices))
            ]
        model.training_state = MLPTrainingState.from_state(metadata["progress"])
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_model(self, "mlp-model")
