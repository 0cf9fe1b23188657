"""`Network`, the public interface for training a sequence of layers on arrays."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy import empty, ndarray
from numpy.typing import ArrayLike, DTypeLike

from netlet import store
from netlet.errors import InputError, ParameterWarning, emit_warning
from netlet.kernels.compiler import compile_modules
from netlet.kernels.optimizers import GRADIENT, WEIGHTS
from netlet.network import state_dict
from netlet.network.architecture import NetworkArchitecture, is_likely_channels_first
from netlet.network.backquery import compute_backquery
from netlet.network.builder import MODE_ACTIVATIONS, MODE_GRADIENTS, MODE_LOSS, MODE_OUTPUTS
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.layers import deserialize_layer, serialize_layer
from netlet.network.layers.base import Layer
from netlet.network.network_program import CORE_KERNEL_MODULES
from netlet.network.network_trainer import NetworkTrainer
from netlet.network.optimizers import LBFGS, SGD, SOAP, Adam, Muon, Optimizer
from netlet.network.state import NetworkState
from netlet.network.stepper import GradientStepper
from netlet.network.summary import build_layer_table, format_summary
from netlet.store.pickling import reduce_model
from netlet.training.history import History
from netlet.utils import containers
from netlet.utils.array_validation import (
    KERNEL_INPUT_DTYPES,
    as_numeric_array,
    as_row_major,
    as_row_matrix,
    normalize_sample_weight,
)
from netlet.utils.atomic_write import StrPath
from netlet.utils.formatting import format_significant
from netlet.utils.html_repr import render_summary
from netlet.utils.random import RandomState, derive_seed
from netlet.utils.typing import Array
from netlet.utils.validation import check_choice, check_integer

_DEFAULT_OPTIMIZER = Adam()


class Network:
    """A sequence of layers with a loss function. It maps arrays to arrays, without preprocessing.

    layers: A list of layers, such as [Dense(32, "relu"), Dense(10, "softmax")].
    input_shape: The shape of one row: the number of columns, or (height, width, channels).
    loss: "squared_error", "absolute_error", "huber", "quantile", "cross_entropy", "poisson" or "tweedie".
    loss_parameter: The delta of "huber" (default 1), the quantile of "quantile" (0.5), or the power of
        "tweedie" (1.5).
    backprop: "exact", or "split", which backpropagates through the weights without activation derivatives.
    dtype: "float32" or "float64".
    random_state: The seed for initialization, shuffling and dropout. NumPy's global generator is not used.
    n_jobs: The default thread count of every method; None uses all cores available to the process.

    If `fit` receives a data frame, the columns of later data frames are matched by name.
    `history.loss` and `history.validation_loss` contain one loss per epoch, over all calls of `fit`.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        input_shape: int | Sequence[int],
        loss: str = "squared_error",
        *,
        loss_parameter: float | None = None,
        backprop: str = "exact",
        dtype: DTypeLike = "float32",
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.n_jobs = n_jobs
        self.seed = derive_seed(random_state)
        self.backprop = check_choice("backprop", backprop, ("exact", "split"))
        dtype_name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        self.dtype = np.dtype(check_choice("dtype", dtype_name, ("float32", "float64")))
        architecture = NetworkArchitecture.from_layers(
            layers, input_shape, loss, split_rule=backprop == "split", loss_parameter=loss_parameter
        )
        self.loss_parameter = architecture.loss.parameter
        self.layers = architecture.layers
        self.input_shape, self.output_shape = architecture.shapes[0], architecture.shapes[-1]
        if is_likely_channels_first(self.input_shape) and len(architecture.shapes[1]) == 3:
            emit_warning(
                f"input_shape={self.input_shape} is read as (height, width, channels)", ParameterWarning
            )
        state = NetworkState(architecture.get_parameters(), self.dtype)
        rng = np.random.default_rng(self.seed)
        for parameter_slice in state.parameter_slices:
            parameter = parameter_slice.parameter
            initial_values = parameter.initializer(rng, parameter.shape)
            parameter_slice.write(state.weights, np.broadcast_to(initial_values, parameter.shape))
        self.executor = Executor(architecture, state)
        self.history = History()
        self._gradient_lock = threading.RLock()  # `fit` and `gradients` write the same gradient buffer
        self._is_training = False
        self._column_labels: containers.ColumnNames | None = None

        # Precomputed for the fast path of `predict`.
        self._idle_predictors: dict[Any, list[Any]] = {input_dtype: [] for input_dtype in KERNEL_INPUT_DTYPES}
        *leading_sizes, last_size = self.input_shape
        can_omit_last_axis = leading_sizes and last_size == 1
        self._row_shapes = (
            (self.input_shape, tuple(leading_sizes)) if can_omit_last_axis else (self.input_shape,)
        )
        self._input_size, self._output_size = math.prod(self.input_shape), math.prod(self.output_shape)
        self._max_fast_path_rows = self.executor.max_fast_path_rows

    @property
    def steps(self) -> int:
        """The number of optimizer steps taken, over all calls of `fit`."""
        return self.executor.state.counters.step

    def fit(
        self,
        X: ArrayLike,
        T: ArrayLike,
        optimizer: Optimizer = _DEFAULT_OPTIMIZER,
        *,
        batch_size: int | None = 32,
        epochs: int | None = None,
        shuffle: bool = True,
        sample_weight: ArrayLike | None = None,
        validation: Sequence[ArrayLike] | None = None,
        patience: int | None = 10,
        callback: Callable[[Network, int], object] | None = None,
        callback_every: int | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Train on the inputs `X` and the targets `T`, starting from the current weights.

        Invalid input and divergence leave the network unchanged. Ctrl-C keeps the progress so far.

        batch_size: Rows per step. 1 is online learning; None is the full batch, which LBFGS always uses.
        epochs: The default is 1, or at most 1,000 iterations for LBFGS.
        validation: (X, T) or (X, T, sample_weight), evaluated after each epoch. Training stops after
            `patience` epochs without improvement, and restores the best weights. `patience=None` only
            records the validation loss.
        callback: Called as callback(net, net.steps) every `callback_every` steps, by default after each
            epoch. If it returns True, training stops.
        """
        column_labels = self._column_labels
        if type(X) is not ndarray or X.dtype.names:
            X = self._normalize_input(X)
            column_labels = column_labels or containers.get_column_names(X)
        dataset = self.build_dataset(X, T, sample_weight)
        n_jobs = self.n_jobs if n_jobs is None else n_jobs
        if not (callback is None or callable(callback)):
            raise InputError(f"callback must be a function of (net, step), got {callback!r}")
        trainer = NetworkTrainer(
            self.executor,
            self.history,
            n_jobs,
            None if validation is None else self._build_validation_dataset(validation, column_labels),
            None if validation is None or patience is None else check_integer("patience", patience),
            None if callback is None else partial(callback, self),
            None if callback_every is None else check_integer("callback_every", callback_every),
        )
        optimizer_type = type(optimizer)
        if optimizer_type not in (SGD, Adam, SOAP, Muon, LBFGS):
            raise InputError(
                f"optimizer must be SGD(...), Adam(...), SOAP(...), Muon(...) or LBFGS(), got {optimizer!r}"
            )
        if self.backprop == "split" and optimizer_type is not SGD:
            raise InputError(
                f"backprop='split' computes no true gradient and requires SGD, got {optimizer_type.__name__}"
            )
        epochs = optimizer.default_epochs if epochs is None else check_integer("epochs", epochs, minimum=0)
        batch_size = None if batch_size is None else check_integer("batch_size", batch_size)
        if not epochs:
            return self
        if shuffle or epochs > 1:
            dataset = dataset._replace(X=as_row_major(dataset.X))
        compile_modules(self.dtype, *CORE_KERNEL_MODULES)
        with self._gradient_lock:
            if self._is_training:
                raise InputError("fit cannot be called on a network from its own callback: train a copy")
            try:
                self._is_training, self._column_labels = True, column_labels
                if isinstance(optimizer, LBFGS):
                    reason = trainer.run_lbfgs(dataset, optimizer, epochs)
                else:
                    stepper = GradientStepper(
                        self.executor,
                        dataset,
                        optimizer,
                        batch_size,
                        epochs,
                        bool(shuffle),
                        self.seed,
                        n_jobs,
                    )
                    reason = trainer.run_gradient_descent(stepper, epochs)
            finally:
                self._is_training = False
        reason.raise_if_interrupted()
        return self

    def _build_validation_dataset(
        self, arrays: Sequence[Any], column_labels: containers.ColumnNames | None
    ) -> ArrayDataset:
        if not isinstance(arrays, tuple | list) or len(arrays) not in (2, 3):
            raise InputError("validation must be (X, T) or (X, T, sample_weight)")
        X = containers.select_columns(self._normalize_input(arrays[0]), column_labels)
        dataset = self.build_dataset(X, *arrays[1:], names=("the validation X", "the validation T"))
        dataset.check_finite(self.dtype)
        return dataset

    def _normalize_input(self, X: Any) -> Any:
        """Normalize the container. A pandas Series is one row, or one column if the network has one input."""
        is_column = self._input_size == 1 and containers.is_instance(X, "pandas", "Series")
        return X.to_numpy() if is_column else containers.normalize_container(X)

    def _convert_input(self, name: str, X: Any) -> Array:
        """Return `X` as a matrix of shape (rows, inputs), with named columns in the order seen by `fit`."""
        if type(X) is not ndarray or X.dtype.names:
            X = containers.select_columns(self._normalize_input(X), self._column_labels)
        return as_row_matrix(name, X, self.input_shape, self.dtype)

    def build_dataset(
        self, X: Any, T: Any, sample_weight: Any = None, *, names: tuple[str, str] = ("X", "T")
    ) -> ArrayDataset:
        """Validate the arrays for this network, and return them as a dataset for its executor."""
        X = self._convert_input(names[0], X)
        T, has_labels = self.executor.architecture.loss.validate_targets(names[1], T, self.dtype)
        if len(X) != len(T) or not len(X):
            raise InputError(
                f"{names[0]} has {len(X):,} rows and {names[1]} has {len(T):,}; expected equal counts > 0"
            )
        weights = (
            None if sample_weight is None else normalize_sample_weight(sample_weight, len(X), self.dtype)
        )
        return ArrayDataset(X, T, has_labels, weights, None, names)

    def predict(self, X: Any, n_jobs: int | None = None) -> Array:
        """Return the outputs, with shape (rows, outputs). This method is thread-safe."""
        # Fast path for low-latency serving: a few rows take a single call of compiled code.
        if (
            type(X) is ndarray
            and X.shape[1:] in self._row_shapes
            and (row_count := len(X)) <= self._max_fast_path_rows
            and (idle_predictors := self._idle_predictors.get(X.dtype)) is not None
        ):
            try:
                predictor = idle_predictors.pop()
            except IndexError:
                predictor = self.executor.build_fast_predictor(X.dtype)
            matrix = X if X.ndim == 2 else X.reshape(row_count, self._input_size)
            Y = empty((row_count, self._output_size), self.dtype)
            has_invalid_input = predictor(matrix, Y)
            idle_predictors.append(predictor)
            if not has_invalid_input:  # otherwise the general path locates the value and raises
                return Y
        return self._compute_outputs(MODE_OUTPUTS, X, n_jobs)[0]

    def activations(self, X: ArrayLike, n_jobs: int | None = None) -> list[Array]:
        """Return the output of each layer in prediction mode, with shape (rows, *its output shape)."""
        outputs = self._compute_outputs(MODE_ACTIVATIONS, X, n_jobs)
        shapes = self.executor.architecture.shapes[1:]
        return [Y.reshape(len(Y), *shape) for Y, shape in zip(outputs, shapes, strict=True)]

    def input_gradients(self, X: ArrayLike, n_jobs: int | None = None) -> Array:
        """Return the derivatives of `predict` with respect to the inputs, as (rows, outputs, inputs).

        Images are flattened in row-major order. This method is thread-safe.
        """
        dataset = ArrayDataset(self._convert_input("X", X))
        return self.executor.compute_input_gradients(dataset, self.n_jobs if n_jobs is None else n_jobs)

    def _compute_outputs(self, mode: int, X: ArrayLike, n_jobs: int | None) -> list[Array]:
        dataset = ArrayDataset(self._convert_input("X", X))
        return self.executor.compute_outputs(mode, dataset, self.n_jobs if n_jobs is None else n_jobs)

    def evaluate(
        self, X: ArrayLike, T: ArrayLike, sample_weight: ArrayLike | None = None, *, training: bool = False
    ) -> float:
        """Return the mean loss. With `training`, dropout and batch normalization act as in the next step."""
        return self._run_full_batch(MODE_LOSS, self.build_dataset(X, T, sample_weight), training)

    def gradients(
        self, X: ArrayLike, T: ArrayLike, sample_weight: ArrayLike | None = None, *, training: bool = False
    ) -> list[Array]:
        """Return the gradients of `evaluate`, in the order of `get_weights`.

        With `backprop="split"`, return the pseudo-gradients that training uses.
        """
        with self._gradient_lock:
            self._run_full_batch(MODE_GRADIENTS, self.build_dataset(X, T, sample_weight), training)
            return self.executor.state.read_buffer(GRADIENT)

    def _run_full_batch(self, mode: int, dataset: ArrayDataset, training: bool) -> float:
        spec = self.executor.make_spec(mode, dataset, self.n_jobs, training=training)
        return self.executor.run_full_batch(spec, dataset, seed=self.seed, step=self.steps)

    def get_weights(self) -> list[Array]:
        """Return copies of the arrays of all layers, such as [W1, b1, W2, b2]."""
        return self.executor.state.read_buffer(WEIGHTS)

    def set_weights(self, arrays: Sequence[ArrayLike]) -> None:
        """Replace the arrays of all layers. The order and the shapes are those of `get_weights`."""
        numeric_arrays = [
            as_numeric_array(f"array {index}", array, self.dtype) for index, array in enumerate(arrays)
        ]
        self.executor.state.write_buffer(WEIGHTS, numeric_arrays)

    def backquery(self, T: ArrayLike) -> Array:
        """Return the inputs that a dense network associates with the outputs `T`, scaled to [0.01, 0.99]."""
        outputs = as_row_matrix("T", T, self.output_shape, self.dtype)
        return compute_backquery(self.layers, self.get_weights(), outputs)

    def summary(self) -> str:
        """Return a table of the layers, with their output shapes and parameter counts."""
        return format_summary(self.executor.architecture)

    def __repr__(self) -> str:
        parameter = "" if self.loss_parameter is None else f", loss_parameter={self.loss_parameter}"
        return f"Network({list(self.layers)}, input_shape={self.input_shape}, loss={self.loss!r}{parameter})"

    def _repr_html_(self) -> str:
        metadata = {"Loss": self.loss, "Type": self.dtype.name, "Steps": f"{self.steps:,}"}
        histories = {"Training loss": self.history.loss, "Validation loss": self.history.validation_loss}
        metadata |= {name: format_significant(losses[-1]) for name, losses in histories.items() if losses}
        header, *rows = build_layer_table(self.executor.architecture)
        return render_summary("Network", metadata, header, rows)

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the JSON-compatible settings and the named arrays that `from_state` restores."""
        training_settings, arrays = state_dict.serialize_state(self.executor.state, self.history)
        settings: dict[str, Any] = {
            "layers": [serialize_layer(layer) for layer in self.layers],
            "input_shape": list(self.input_shape),
            "loss": self.loss,
            "seed": self.seed,
        }
        if self.loss_parameter is not None:
            settings["loss_parameter"] = self.loss_parameter
        if self._column_labels:
            settings["column_names"] = self._column_labels
        settings |= {"backprop": self.backprop, "dtype": self.dtype.name, "training": training_settings}
        return settings, arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Restore a network from the result of `get_state`, which may come from an untrusted file."""
        layers = [deserialize_layer(**layer_settings) for layer_settings in settings["layers"]]
        input_shape, loss = settings["input_shape"], settings["loss"]
        # Check the shapes first, so that corrupt settings cannot cause a huge allocation.
        for index, parameter in enumerate(
            NetworkArchitecture.from_layers(layers, input_shape, loss).get_parameters()
        ):
            stored_shape = arrays[f"weights/{index}"].shape
            if stored_shape != parameter.shape:
                raise ValueError(f"array {index} must have the shape {parameter.shape}, got {stored_shape}")
        network = cls(
            layers,
            input_shape,
            loss,
            loss_parameter=settings.get("loss_parameter"),
            backprop=settings["backprop"],
            dtype=settings["dtype"],
            random_state=settings["seed"],
        )
        network.history = state_dict.load_state(settings["training"], arrays, network.executor.state)
        if (column_labels := settings.get("column_names")) is not None:
            containers.check_saved_names(column_labels)
            network._column_labels = column_labels
        return network

    def save(self, path: StrPath) -> None:
        """Write the weights, the optimizer state and the history to one file, for `netlet.load`."""
        store.write(path, "network", *self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_model(self, "network", n_jobs=self.n_jobs)
