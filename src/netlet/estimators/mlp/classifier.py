"""`MLPClassifier`, a multi-layer perceptron for multiclass and multilabel classification."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import is_multilabel, unique_labels

from netlet.errors import InputError
from netlet.estimators.mlp.base import FITTED_ATTRIBUTES_DOC, BaseMLP, check_stochastic_solver
from netlet.models.mlp.data import MLPData
from netlet.utils.array_validation import check_range
from netlet.utils.config_fields import (
    declare_parameter,
    document_parameters,
)
from netlet.utils.constraints import CLASS_WEIGHT
from netlet.utils.containers import make_label_array
from netlet.utils.typing import Array


@document_parameters
@dataclass(repr=False, eq=False)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    __doc__ = (
        "Multi-layer perceptron for multiclass and multilabel classification, a drop-in replacement for "
        f"scikit-learn's.\n\n{FITTED_ATTRIBUTES_DOC} `classes_` holds the sorted labels."
    )

    class_weight: dict[Any, float] | str | None = declare_parameter(
        None,
        CLASS_WEIGHT,
        "Class weights, as a dict from label to weight, or 'balanced' for weights inversely proportional to "
        "the class frequencies. They multiply `sample_weight`.",
        kw_only=True,
    )

    _kind = "mlp-classifier"
    _stored_keys: ClassVar = {"classes_": "classes_", "_labels": "_labels"}
    _labels = "one"  # the format of y: "one" label per row, or a "dense" or "sparse" multilabel matrix

    @available_if(check_stochastic_solver)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these samples. The first call must list every label in `classes`."""
        classes = None if classes is None else make_label_array(classes)
        return self._train(X, y, sample_weight, is_partial_fit=True, classes=classes)

    def predict(self, X: Any) -> Any:
        """Return labels of shape (n_samples,), or for multilabel targets a binary (n_samples, n_labels)."""
        probabilities = self._compute_outputs(X)
        if self._labels != "one":
            indicators = (probabilities > 0.5).astype(int)
            return csr_array(indicators) if self._labels == "sparse" else indicators
        class_indices = probabilities.argmax(1) if probabilities.shape[1] > 1 else probabilities.ravel() > 0.5
        return self.classes_.take(class_indices, mode="clip")

    def predict_proba(self, X: Any) -> Array:
        """Return class probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        outputs = self._compute_outputs(X)
        return outputs if outputs.shape[1] > 1 else np.concatenate((1 - outputs, outputs), axis=1)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the natural logarithm of `predict_proba`."""
        log_probabilities: Array = np.log(self.predict_proba(X))
        return log_probabilities

    def _declare_classes(self, y: Any, is_new_model: bool, classes: Any) -> None:
        if self.class_weight == "balanced":
            raise InputError("partial_fit does not support class_weight='balanced': pass a dict of weights")
        if is_new_model and (classes is not None or not hasattr(self, "classes_")):
            if classes is None:
                raise InputError("classes must be passed on the first call to partial_fit")
            self._set_classes(y if is_multilabel(y) else np.asarray(classes))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes={classes!r} is not the same as on the first call, {self.classes_}")

    def _set_classes(self, y: Any) -> None:
        is_label_vector = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"
        self.classes_ = np.unique(y) if is_label_vector else unique_labels(y)
        self._labels = "one" if np.ndim(y) == 1 else "sparse" if issparse(y) else "dense"

    def _encode_targets(self, y: Any, reset: bool, require_all_classes: bool) -> Array:
        if y.ndim == 2 and not is_multilabel(y):
            raise InputError("Unknown label type: a y with several columns must contain only 0 and 1")
        if reset:
            self._set_classes(y)
        classes = self.classes_
        if y.shape[1:] != (() if self._labels == "one" else classes.shape):
            raise InputError(f"y has the shape {y.shape}, which does not match the fitted targets")
        if y.ndim == 2:
            return np.asarray((y.toarray() if issparse(y) else y) > 0)
        y = make_label_array(y.tolist()) if y.dtype == object else y
        is_comparable = (y.dtype.kind == "U") == (classes.dtype.kind == "U") or classes.dtype == object
        class_indices = classes.searchsorted(y) if is_comparable else np.zeros(len(y), int)
        if not (is_known := (classes.take(class_indices, mode="clip") == y) & is_comparable).all():
            raise InputError(
                f"y has classes not in classes_, such as {y[~is_known][0].item()!r}. They are fixed by "
                f"the first call to fit or partial_fit, even with warm_start: {classes}"
            )
        if (
            require_all_classes
            and not reset
            and not (counts := np.bincount(class_indices, minlength=len(classes))).all()
        ):
            raise InputError(
                f"warm_start requires the same classes as before, but y lacks {classes[counts == 0]}"
            )
        return class_indices[:, None]

    def _compute_class_weights(self, data: MLPData, training_data: MLPData) -> Array | None:
        if self.class_weight is None:
            return None
        if self._labels != "one":
            raise InputError("class_weight does not support multilabel targets: use sample_weight")
        classes, class_indices = self.classes_, training_data.T[:, 0]
        if isinstance(self.class_weight, dict):
            class_weights = compute_class_weight(self.class_weight, classes=classes, y=classes)
            check_range("class_weight", class_weights[:, None], 0, np.finfo(float).max, "finite numbers >= 0")
        else:
            weight_sums = np.bincount(class_indices, training_data.sample_weights, len(classes))
            class_weights = (
                weight_sums.sum()
                / np.count_nonzero(weight_sums)
                / np.where(weight_sums > 0, weight_sums, np.inf)
            )
        return np.asarray(class_weights[data.T[:, 0]])

    def _get_output_layer(self, T: Array | None) -> tuple[str, int]:
        if not hasattr(self, "classes_"):
            raise InputError("a classifier built by assigning coefs_ and intercepts_ also requires classes_")
        class_count = len(self.classes_)
        if self._labels != "one":
            return "logistic", class_count
        return ("softmax", class_count) if class_count > 2 else ("logistic", 1)

    def _check_output_layer(self, activation: str, unit_count: int) -> None:
        if (
            self.classes_.ndim != 1
            or not len(self.classes_)
            or (activation, unit_count) != self._get_output_layer(None)
        ):
            raise ValueError("the network's output layer does not match classes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
