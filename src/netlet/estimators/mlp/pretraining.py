"""Convert the `pretrain` parameter of an MLP to initial hidden layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from netlet.errors import InputError
from netlet.estimators.autoencoder import Autoencoder
from netlet.estimators.energy.rbm import BernoulliRBM, GaussianRBM
from netlet.estimators.energy.rbm_base import BaseRBMStack
from netlet.estimators.feature_names import get_fitted_names
from netlet.models.mlp.config import MLPConfig
from netlet.models.mlp.model import MLPModel
from netlet.models.mlp.pretraining import (
    SAMPLE_ROW_COUNT,
    PretrainedLayer,
    get_encoder_layers,
    load_pretrained_layers,
    train_stacked_autoencoders,
)
from netlet.utils.array_validation import UNIT_RANGE_TOLERANCE, check_range
from netlet.utils.containers import should_match_by_name
from netlet.utils.typing import Array

# Sparse features from CD-1 classify better than those of a maximum-likelihood RBM, and train faster.
_RBM_PARAMETERS: dict[str, Any] = {"persistent": False, "batch_size": 32, "learning_rate": 0.3}
TARGET_SPARSITY = 0.05  # the mean activation of the hidden units
MIN_ACTIVE_UNIT_COUNT = 20
# By default an RBM trains for at least this many epochs, and processes at least about this many rows.
MIN_EPOCH_COUNT, MIN_PROCESSED_ROW_COUNT = 10, 100_000
_MAX_DENSE_ELEMENT_COUNT = 2**28  # of a sparse matrix that is converted to a dense one
_MAX_SAMPLE_ELEMENT_COUNT = 2**24  # of the sample that calibrates the pretrained layers


def extract_layers(pretrain: Any, feature_names: Any, feature_count: int) -> list[PretrainedLayer]:
    """Return the layers of a fitted model or a list of them, checking its input size and feature names."""
    layers: list[PretrainedLayer] = []
    models = pretrain if isinstance(pretrain, list | tuple) and pretrain else [pretrain]
    for model in models:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        is_supported = isinstance(model, Autoencoder | BaseRBMStack)
        if not (is_supported and hasattr(model, "n_features_in_")):
            raise InputError(
                "pretrain must be 'rbm', 'autoencoder', or a fitted DBN, RBM or Autoencoder, or a list of "
                f"such models, got {'an unfitted ' if is_supported else ''}{model!r}"
            )
        input_count = len(layers[-1].b) if layers else feature_count
        if model.n_features_in_ != input_count:
            raise InputError(
                f"in pretrain, {model!r} expects {model.n_features_in_} features, got {input_count}"
            )
        fitted_names = get_fitted_names(model)
        input_names = None if feature_names is None else list(feature_names)
        if not layers and should_match_by_name(fitted_names, input_names):
            actual, expected = list(map(str, feature_names)), list(map(str, fitted_names))
            if actual != expected:
                raise InputError(f"X has the columns {actual}, but pretrain was fitted to {expected}")
        if isinstance(model, Autoencoder):
            layers += get_encoder_layers(model._get_model())
        else:
            layers += (
                PretrainedLayer(rbm.weights, rbm.hidden_bias, "sigmoid") for rbm in model._get_rbm_models()
            )
    return layers


def resolve_hidden_sizes(layers: list[PretrainedLayer], requested_sizes: list[int]) -> list[int]:
    """Return `requested_sizes`, which may extend `layers`, or the sizes of `layers` for the default."""
    pretrained_sizes = [len(layer.b) for layer in layers]
    if requested_sizes[: len(pretrained_sizes)] == pretrained_sizes:
        return requested_sizes
    if requested_sizes != list(MLPConfig.hidden_layer_sizes):
        raise InputError(
            f"hidden_layer_sizes must begin with pretrain's {pretrained_sizes}, got {requested_sizes}"
        )
    return pretrained_sizes


def initialize_layers(
    config: MLPConfig, layers: list[PretrainedLayer], model: MLPModel, X: Any, train_indices: Array
) -> None:
    """Load `layers` into a new `model`. If there are none, pretrain them on the rows `train_indices`."""
    max_sample_size = max(min(SAMPLE_ROW_COUNT, _MAX_SAMPLE_ELEMENT_COUNT // X.shape[1]), 1)
    sample_stride = math.ceil(len(train_indices) / max_sample_size)
    sample = _take_dense_rows(X, train_indices[::sample_stride])
    if not layers and (sizes := model.architecture.layer_sizes[1:-1]):
        X = _take_dense_rows(X, train_indices)
        epoch_count, seed, n_jobs = config.pretrain_iter, model.seed, config.n_jobs
        if config.pretrain == "autoencoder":
            layers = train_stacked_autoencoders(X, sizes, config.activation, epoch_count, seed, n_jobs)
        else:
            layers = extract_layers(_fit_stacked_rbms(X, sizes, epoch_count, seed, n_jobs), None, X.shape[1])
    load_pretrained_layers(model, layers, sample)


def create_pretraining_rbm(unit_count: int, epoch_count: int) -> BernoulliRBM:
    """Return the unfitted RBM that pretrains one layer under `pretrain="rbm"`."""
    sparsity = min(max(TARGET_SPARSITY, MIN_ACTIVE_UNIT_COUNT / unit_count), 0.5)
    return BernoulliRBM(unit_count, n_iter=epoch_count, sparsity=sparsity, **_RBM_PARAMETERS)


def _fit_stacked_rbms(
    X: Array, sizes: Sequence[int], epoch_count: int | None, seed: int, n_jobs: int | None
) -> list[BaseRBMStack]:
    """Fit one RBM per layer, greedily: a Bernoulli RBM to inputs in [0, 1], and otherwise a Gaussian RBM."""
    rbms: list[BaseRBMStack] = []
    for layer_index, unit_count in enumerate(sizes):
        X = rbms[-1].transform(X) if rbms else X
        if X.min() >= 0 and X.max() <= 1 + UNIT_RANGE_TOLERANCE:
            rbm: BaseRBMStack = create_pretraining_rbm(
                unit_count, epoch_count or max(MIN_EPOCH_COUNT, MIN_PROCESSED_ROW_COUNT // len(X))
            )
        else:
            rbm = GaussianRBM(unit_count, n_iter=epoch_count)
        rbms.append(
            rbm.set_params(random_state=seed + layer_index, n_jobs=n_jobs)
            .set_output(transform="default")
            .fit(X)
        )
    return rbms


def _take_dense_rows(X: Any, row_indices: Array) -> Array:
    """Return the rows `row_indices` of `X` as a dense array."""
    if isinstance(X, np.ndarray):
        selected_rows = X if len(row_indices) == len(X) else X[row_indices]
        if not np.isfinite([selected_rows.min(), selected_rows.max()]).all():
            check_range("X", X, np.finfo(X.dtype).min, np.finfo(X.dtype).max, "finite numbers")
        return selected_rows
    if len(row_indices) * X.shape[1] > _MAX_DENSE_ELEMENT_COUNT:
        raise InputError(
            f"pretraining requires a dense X, and the shape {len(row_indices), X.shape[1]} is too large: "
            "fit a DBN, which accepts sparse input, and pass it as pretrain"
        )
    return np.asarray(X[row_indices].toarray())
