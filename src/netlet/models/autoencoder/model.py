"""An autoencoder with its scaler: training, inference and serialization."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import logit

from netlet.kernels.optimizers import WEIGHTS
from netlet.models.autoencoder.architecture import AutoencoderArchitecture
from netlet.models.autoencoder.composite_layers import Decode, Encode, EncodeDecode, SquaredError
from netlet.models.autoencoder.config import ACTIVATION, LOSSES, AutoencoderConfig
from netlet.models.autoencoder.scaler import AutoencoderScaler, require_unit_interval
from netlet.network import state_dict
from netlet.network.architecture import NetworkArchitecture
from netlet.network.builder import MODE_OUTPUTS
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.layers.base import Layer
from netlet.network.network import Network
from netlet.network.state import copy_padded
from netlet.network.stepper import GradientStepper, LearningRates
from netlet.store.pickling import reduce_model
from netlet.training.callbacks import PeriodicCallback
from netlet.training.trainer import StopReason, run_training
from netlet.utils.array_validation import as_row_major
from netlet.utils.config_fields import validate_value
from netlet.utils.typing import Array
from netlet.utils.validation import check_float, check_integer

_IMPUTATION_ROUND_COUNT = 5  # with more, a row with few observed values drifts
_MAX_LIMIT_ROW_COUNT = 8192  # evenly spaced rows from which the range of the latent units is computed

# The model file's key for each field of `AutoencoderArchitecture`, in order. Do not rename them.
_ARCHITECTURE_KEYS = (
    "sizes",
    "activation",
    "code_activation",
    "tied",
    "noise",
    "masks",
    "sparsity",
    "sparsity_weight",
)


class _ResumedStepper(GradientStepper):
    """Continues a longer learning rate schedule, with an L2 penalty."""

    schedule: tuple[int, int, float]  # the steps already taken, the total steps, and the L2 coefficient

    def get_learning_rates(self, total_steps: int) -> LearningRates:
        first_step, schedule_length, alpha = self.schedule
        return lambda steps: np.array(
            [
                self.optimizer.compute_learning_rates(steps + first_step, schedule_length),
                np.full(len(steps), alpha),
            ]
        )


class AutoencoderModel:
    """An autoencoder, its scaler, and the range of its latent units on the training data."""

    def __init__(
        self,
        architecture: AutoencoderArchitecture,
        scaler: AutoencoderScaler,
        seed: int,
        dtype: str = "float32",
    ) -> None:
        self.architecture, self.scaler = architecture, scaler
        self.loss = "cross_entropy" if scaler.is_bounded else "squared_error"
        self._layer_arguments = architecture, scaler, LOSSES[self.loss]
        layer = EncodeDecode(*self._layer_arguments)
        self.network = Network(
            [layer], architecture.layer_sizes[0], self.loss, dtype=dtype, random_state=seed
        )
        self.network_state, self.losses = self.network.executor.state, self.network.history.loss
        self.latent_limits = copy_padded(
            np.full((2, architecture.layer_sizes[-1]), [[-np.inf], [np.inf]]), dtype
        )

    @classmethod
    def initialize(cls, X: Array, config: AutoencoderConfig, seed: int) -> Self:
        """Return a model with random weights, and biases that center its output on the mean row of `X`."""
        architecture = AutoencoderArchitecture(
            (X.shape[1], *config._get_layer_sizes()),
            config.activation,
            config._get_code_activation(),
            bool(config.tied_weights),
            float(config.noise or 0),
            config.noise_kind == "masking",
            float(config.sparsity or 0),
            float(config.sparsity_weight),
        )
        scaler = AutoencoderScaler.from_data(
            X, config.loss, config.standardize, config._has_sigmoid_first_layer()
        )
        model = cls(architecture, scaler, seed)
        slices, weights = model.network_state.parameter_slices, model.network_state.weights
        if scaler.is_bounded:
            output_bias = slices[-2]
            output_bias.write(weights, logit(np.clip(scaler.center, 1e-3, 1 - 1e-3)))
        if architecture.sparsity:
            latent_bias = slices[2 * architecture.depth - 1]
            latent_bias.write(weights, np.full(latent_bias.column_count, logit(architecture.sparsity)))
        return model

    def train(self, X: Array, config: AutoencoderConfig, max_epoch_count: int | None = None) -> StopReason:
        """Run the remaining epochs of the schedule, or at most `max_epoch_count` of them."""
        X = as_row_major(X)
        total_epochs, completed_epochs = config._get_epoch_count(len(X)), len(self.losses)
        optimizer = config._create_optimizer()
        epoch_count = total_epochs - completed_epochs
        if max_epoch_count is not None:
            epoch_count = min(epoch_count, max_epoch_count)
        if epoch_count <= 0:
            return StopReason.COMPLETED
        if completed_epochs and self.scaler.is_bounded:
            require_unit_interval(X)
        executor, seed = self.network.executor, self.network.seed
        stepper = _ResumedStepper(
            executor, ArrayDataset(X), optimizer, config.batch_size, epoch_count, True, seed, config.n_jobs
        )
        epoch_length = stepper.steps_per_epoch
        stepper.schedule = completed_epochs * epoch_length, total_epochs * epoch_length, config._get_alpha()

        def print_epoch() -> None:
            epoch = completed_epochs + len(stepper.epoch_losses)
            print(f"Epoch {epoch} of {total_epochs}, loss = {stepper.epoch_losses[-1]:.6f}")

        try:
            callbacks = [PeriodicCallback(epoch_length, print_epoch)] if config.verbose else []
            reason = run_training(stepper, epoch_count * epoch_length, callbacks)
            if reason is not StopReason.INTERRUPTED:
                stepper.close()
            return reason
        finally:
            if not stepper.has_failed:
                self.losses += stepper.epoch_losses
                sample = X[:: -(-len(X) // _MAX_LIMIT_ROW_COUNT)]
                latent = self._compute_outputs("encode", sample, config.n_jobs)
                self.latent_limits[:] = latent.min(axis=0), latent.max(axis=0)

    def _create_executor(self, input_count: int, *layers: Layer) -> Executor:
        return Executor(
            NetworkArchitecture.from_layers(layers, input_count, "squared_error"), self.network_state
        )

    @cached_property
    def _executors(self) -> dict[str, Executor]:
        input_count, latent_count = self.architecture.layer_sizes[0], self.architecture.layer_sizes[-1]
        clipped_layer = EncodeDecode(*self._layer_arguments, self.latent_limits)
        return {
            "encode": self._create_executor(input_count, Encode(*self._layer_arguments)),
            "decode": self._create_executor(latent_count, Decode(*self._layer_arguments)),
            "reconstruct": self.network.executor,
            "value_errors": self._create_executor(input_count, clipped_layer, SquaredError(sums_rows=False)),
            "row_errors": self._create_executor(input_count, clipped_layer, SquaredError(sums_rows=True)),
        }

    def _compute_outputs(self, operation: str, X: Array, n_jobs: int | None, *output_format: Any) -> Array:
        """Run the executor for `operation`. `output_format` is an optional dtype and scaling table."""
        return self._executors[operation].compute_outputs(
            MODE_OUTPUTS, ArrayDataset(X), n_jobs, *output_format
        )[0]

    def encode(self, X: Array, n_jobs: int | None) -> Array:
        """Return the latent representations of `X`, of shape (rows, latent units)."""
        return self._compute_outputs("encode", X, n_jobs, X.dtype)

    def decode(self, latent: Array, n_jobs: int | None) -> Array:
        """Return the rows that `latent` represents, in the units of the inputs."""
        dtype = float if self.scaler.needs_float64() else latent.dtype
        return self._compute_outputs("decode", latent, n_jobs, dtype, self.scaler.output_table)

    def reconstruct(self, X: Array, n_jobs: int | None) -> Array:
        """Encode and decode `X`."""
        return self._compute_outputs("reconstruct", X, n_jobs, X.dtype, self.scaler.output_table)

    def impute(self, X: Array, n_jobs: int | None) -> Array:
        """Return `X` with each NaN imputed: by its column's mean, and then by repeated reconstruction."""
        imputed, is_missing = X.copy(), np.isnan(X)
        np.copyto(imputed, self.scaler.center, casting="same_kind", where=is_missing)
        ArrayDataset(imputed).check_finite(imputed.dtype)
        if (is_incomplete := is_missing.any(axis=1)).any():
            incomplete_rows, missing_mask = imputed[is_incomplete], is_missing[is_incomplete]
            for _ in range(_IMPUTATION_ROUND_COUNT):
                np.copyto(incomplete_rows, self.reconstruct(incomplete_rows, n_jobs), where=missing_mask)
            imputed[is_incomplete] = incomplete_rows
        return imputed

    def compute_squared_errors(self, X: Array, n_jobs: int | None, *, sums_rows: bool) -> Array:
        """Return scaled squared errors, of shape (rows, columns), or (rows, 1) if `sums_rows`.

        The latent values are first clipped to their training range. Otherwise an outlier along the data's
        principal directions would be reconstructed as well as the training rows.
        """
        errors = self._compute_outputs("row_errors" if sums_rows else "value_errors", X, n_jobs)
        # An overflow can give NaN, which would never exceed an anomaly threshold.
        np.fmin(errors, np.finfo(errors.dtype).max, out=errors)
        return errors.astype(X.dtype, copy=False)

    def add_noise(self, X: Array, seed: int) -> Array:
        """Return `X` with the type and level of noise that training uses."""
        rng, scaler, noise_level = np.random.default_rng(seed), self.scaler, self.architecture.noise
        if self.architecture.has_masking_noise:
            return np.where(rng.random(X.shape) < noise_level, scaler.mask_value, X).astype(X.dtype)
        return np.asarray(X + rng.normal(0, noise_level * scaler.noise_scale, X.shape), X.dtype)

    def get_scaled_weights(self) -> tuple[list[Array], list[Array]]:
        """Return the matrices and the biases of the encoder and then the decoder, for scaled values."""
        *arrays, _ = self.network_state.read_buffer(WEIGHTS)
        matrices = [array for array in arrays if array.ndim == 2]
        tied_matrices = [W.T for W in reversed(matrices)] if self.architecture.has_tied_weights else []
        return matrices + tied_matrices, [array for array in arrays if array.ndim == 1]

    def compute_unscaled_weights(self) -> tuple[list[Array], list[Array]]:
        """Return the matrices and the biases in float64, with the scaler folded in."""
        matrices, biases = ([array.astype(float) for array in arrays] for arrays in self.get_scaled_weights())
        scaler = self.scaler
        matrices[0] *= scaler.factor[:, None]
        biases[0] -= np.einsum("i,ij->j", scaler.center, matrices[0])
        if not scaler.is_bounded:
            matrices[-1] /= scaler.factor
            biases[-1] = biases[-1] / scaler.factor + scaler.center
        return matrices, biases

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the JSON metadata and the named arrays that `from_state` takes."""
        training_metadata, arrays = state_dict.serialize_state(self.network_state, self.network.history)
        metadata = {
            "architecture": dict(zip(_ARCHITECTURE_KEYS, self.architecture, strict=True)),
            "bounded": self.scaler.is_bounded,
            "seed": self.network.seed,
            "training": training_metadata,
        }
        return metadata, arrays | {"units": self.scaler.table.copy(), "limits": self.latent_limits.copy()}

    @classmethod
    def from_state(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Validate the contents of a model file, and return the model."""
        field_names = dict(zip(_ARCHITECTURE_KEYS, AutoencoderArchitecture._fields, strict=True))
        stored = AutoencoderArchitecture(
            **{field_names[key]: value for key, value in dict(metadata["architecture"]).items()}
        )
        architecture = AutoencoderArchitecture(
            tuple(check_integer("a layer size", size) for size in stored.layer_sizes),
            validate_value("activation", stored.activation, ACTIVATION),
            validate_value("code_activation", stored.latent_activation, ACTIVATION),
            bool(stored.has_tied_weights),
            check_float("noise", stored.noise),
            bool(stored.has_masking_noise),
            check_float("sparsity", stored.sparsity, upper_bound=1),
            check_float("sparsity_weight", stored.sparsity_weight),
        )
        scaler = AutoencoderScaler(arrays["units"], bool(metadata["bounded"]))
        parameters = EncodeDecode(architecture, scaler, "identity").get_parameters(())
        if len(scaler.center) != architecture.layer_sizes[0] or any(  # before untrusted sizes allocate memory
            arrays[f"weights/{index}"].shape != parameter.shape for index, parameter in enumerate(parameters)
        ):
            raise ValueError("the array shapes do not match the layer sizes")
        model = cls(architecture, scaler, metadata["seed"])
        limits, expected_shape = arrays["limits"], model.latent_limits.shape
        if limits.shape != expected_shape or not np.less_equal(*limits).all():
            raise ValueError(f"limits must have shape {expected_shape}, with each minimum <= its maximum")
        model.latent_limits[:] = limits
        model.losses += state_dict.load_state(metadata["training"], arrays, model.network_state).loss
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_model(self, "autoencoder-model")
