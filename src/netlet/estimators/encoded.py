"""`EncodedModel`: the one-hot encoder of a raw table, followed by an MLP, a perceptron or an autoencoder."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from netlet import store
from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.encoding.one_hot import OneHotEncoder
from netlet.data.encoding.target import Target
from netlet.data.fork_proxy import fork_safe
from netlet.data.frame_conversion import as_frame
from netlet.data.outliers.limits import FeatureLimits
from netlet.distributed.context import IN_MEMORY
from netlet.errors import InputError, emit_warning
from netlet.estimators import encoded_training, table_input
from netlet.estimators.encoded_training import EncodedFit
from netlet.estimators.lazy_interface import pack_parameters, unpack_parameters
from netlet.estimators.outputs import compute_outputs
from netlet.metrics.scores import Scores, select_predictions
from netlet.store.pickling import reduce_estimator, reduce_model
from netlet.store.registry import ENCODED_KIND, FILE_KINDS, find_file_kind, resolve_model_class
from netlet.utils.atomic_write import StrPath
from netlet.utils.containers import make_label_array
from netlet.utils.log import redirect_messages
from netlet.utils.random import derive_seed
from netlet.utils.typing import Array

_SAVED_DEFAULTS = {"use": (), "keep_outliers": False}


def _estimator_has(method_name: str) -> Callable[[EncodedModel], bool]:
    return lambda model: hasattr(model.estimator, method_name)


@dataclass(repr=False, eq=False)
class EncodedModel(AutoRequestMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator of numeric arrays that takes raw tables, as `netlet train --model mlp` saves it.

    estimator: An MLP, a perceptron or an autoencoder. `fit` replaces it with a fitted clone, whose class
        labels are indices into `classes_`.
    use: Names of columns to use even if they look like identifiers or free text.
    keep_outliers: Train on extreme regression targets too.

    The methods take the same inputs as those of the table model.
    """

    estimator: Any
    use: tuple[str, ...] = ()
    keep_outliers: bool = False

    @classmethod
    def from_fit(cls, fit: EncodedFit, use: tuple[str, ...] = (), keep_outliers: bool = False) -> Self:
        """Return the fitted model that has the state `fit` and these parameters."""
        return cls(fit.estimator, use, keep_outliers)._set_fit(fit)

    def _set_fit(self, fit: EncodedFit) -> Self:
        self.one_hot_encoder: OneHotEncoder = fit.one_hot_encoder
        self.estimator = fit.estimator
        self.target: Target | None = fit.target
        self.baseline: Array | None = fit.baseline  # the class frequencies or the mean of the training target
        self.holdout_scores: Scores | None = fit.holdout_scores
        self.holdout_scores_ = fit.holdout_scores
        encoder = fit.one_hot_encoder.encoder
        self.left_out_ = encoder.dropped_columns
        self.n_features_in_, self.feature_names_in_ = (
            len(encoder.input_names),
            np.array(encoder.input_names, object),
        )
        if fit.target and fit.target.classes:
            self.classes_ = make_label_array(fit.target.classes)
        return self

    @fork_safe
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Train from scratch as `netlet train` does. `groups` and `time` are as for the table model.

        A supervised estimator is fitted twice: for `holdout_scores_`, and then to all rows.
        """
        with redirect_messages(emit_warning):
            if not _is_supervised(self.estimator):
                frame, locale = table_input.infer_column_types(as_frame(X))
                one_hot_encoder, X_encoded = encoded_training.encode_unlabeled_rows(frame, self.use, locale)
                return self._set_fit(EncodedFit(one_hot_encoder, clone(self.estimator).fit(X_encoded)))
            dataset = table_input.build_dataset(self, as_frame(X), y, sample_weight, groups, time)
            seed = derive_seed(self.estimator.random_state)
            split = encoded_training.split_in_memory(dataset, seed, IN_MEMORY)
            fit, stop_reason = encoded_training.fit_with_holdout(self.estimator, split, None)
        self._set_fit(fit)
        stop_reason.raise_if_interrupted()
        return self

    def matrix(self, data: Any) -> Matrix:
        """Return the encoded rows that `estimator` takes, of shape (row_count, feature_count)."""
        if "one_hot_encoder" not in vars(self):  # faster than scikit-learn's check
            check_is_fitted(self)
        return self.one_hot_encoder.transform(data, check_shift=True)

    def _predict_outputs(self, data: Any) -> tuple[Target, Array]:
        X = self.matrix(data)
        if self.target is None:
            raise InputError("an autoencoder has no target to predict: use score_samples or transform")
        return self.target, compute_outputs(self.estimator, X, len(self.target.classes))

    def predict(self, data: Any) -> Array:
        """Return the class labels or regression values, of shape (row_count,)."""
        target, outputs = self._predict_outputs(data)
        return select_predictions(target.classes, outputs, None)

    @available_if(_estimator_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, data: Any) -> Array:
        """Return probabilities of shape (row_count, class_count), in the order of `classes_`."""
        return self._predict_outputs(data)[1]

    @available_if(_estimator_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, data: Any) -> Array:
        """Return decision scores of shape (row_count,) for two classes, else (row_count, class_count)."""
        scores: Array = self.estimator.decision_function(self.matrix(data))
        if len(self.estimator.classes_) == len(self.classes_):
            return scores
        all_scores = np.full((len(scores), len(self.classes_)), -np.inf)  # for classes that training lacked
        all_scores[:, self.estimator.classes_] = np.c_[-scores, scores] if scores.ndim == 1 else scores
        return all_scores

    @available_if(_estimator_has("transform"))  # type: ignore[untyped-decorator]
    def transform(self, data: Any) -> Array:
        """Return an autoencoder's latent representation, of shape (row_count, latent_size)."""
        return np.asarray(self.estimator.transform(self.matrix(data)))

    @available_if(_estimator_has("transform"))  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit an autoencoder, and return the latent representation of the training rows."""
        return np.asarray(self.fit(X, y).transform(X))

    @available_if(_estimator_has("transform"))  # type: ignore[untyped-decorator]
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`."""
        return np.asarray(self.estimator.get_feature_names_out())

    @available_if(_estimator_has("score_samples"))  # type: ignore[untyped-decorator]
    def score_samples(self, data: Any) -> Array:
        """Return an autoencoder's negative reconstruction error for each row. Higher is more typical."""
        return np.asarray(self.estimator.score_samples(self.matrix(data)))

    @fork_safe
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy or the R², ignoring missing targets; or the mean of `score_samples`."""
        if not _is_supervised(self.estimator):
            return float(np.average(self.score_samples(X), weights=sample_weight))
        target, outputs = self._predict_outputs(X)
        return table_input.score_outputs(
            target, self.one_hot_encoder.encoder.locale, y, outputs, sample_weight
        )

    def __reduce__(self) -> tuple[Any, ...]:
        if "one_hot_encoder" not in vars(self):
            return reduce_estimator(self, ENCODED_KIND)
        return reduce_model(self, ENCODED_KIND, estimator=self.estimator)

    def __sklearn_tags__(self) -> Tags:
        tags = deepcopy(get_tags(self.estimator))
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        check_is_fitted(self)
        estimator_settings, estimator_arrays = self.estimator.get_state()
        settings = {
            "encoder": self.one_hot_encoder.encoder.get_state(),
            "target": self.target and self.target.get_state(),
            "kind": find_file_kind(self.estimator),
            "estimator": estimator_settings,
            "holdout_scores": self.holdout_scores,
        } | pack_parameters(self, _SAVED_DEFAULTS)
        arrays = {f"estimator/{name}": array for name, array in estimator_arrays.items()}
        arrays["picks"] = self.one_hot_encoder.outputs
        if self.baseline is not None:
            arrays["baseline"] = self.baseline
        if self.one_hot_encoder.limits:
            arrays["limits"] = self.one_hot_encoder.limits.table
        return json.loads(json.dumps(settings)), arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        if not FILE_KINDS[settings["kind"]].encodable:
            raise ValueError(f"an encoded model cannot contain the kind {settings['kind']!r}")
        estimator_arrays = {
            name.partition("/")[2]: array for name, array in arrays.items() if name.startswith("estimator/")
        }
        estimator = resolve_model_class(settings["kind"]).from_state(settings["estimator"], estimator_arrays)
        limits = FeatureLimits(arrays["limits"]) if "limits" in arrays else None
        one_hot_encoder = OneHotEncoder(Encoder.from_state(settings["encoder"]), arrays["picks"], limits)
        if len(one_hot_encoder.outputs) != estimator.n_features_in_:
            raise ValueError("the estimator's input size does not match the encoder")
        fit = EncodedFit(one_hot_encoder, estimator)
        if _is_supervised(estimator):
            target, baseline = Target.from_state(settings["target"]), arrays["baseline"].astype(float)
            class_codes = np.asarray(getattr(estimator, "classes_", np.arange(0)))
            if (
                baseline.shape != (len(target.classes) or 1,)
                or bool(target.classes) != is_classifier(estimator)
                or class_codes.dtype.kind != "i"
                or not set(class_codes.tolist()) <= set(range(len(target.classes)))
            ):
                raise ValueError("the estimator's outputs do not match the target")
            fit = EncodedFit(one_hot_encoder, estimator, target, baseline, settings["holdout_scores"])
        return cls.from_fit(fit, **unpack_parameters(settings))

    def save(self, path: StrPath) -> None:
        """Write one file, which `netlet.load` and the command line both open."""
        store.write(path, ENCODED_KIND, *self.get_state())


def _is_supervised(estimator: Any) -> bool:
    return bool(is_classifier(estimator) or is_regressor(estimator))
