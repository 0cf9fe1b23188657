"""`ConvClassifier`, the scikit-learn estimator for the image model."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from netlet.errors import emit_warning
from netlet.estimators.base import Estimator
from netlet.models.conv.config import ConvConfig
from netlet.models.conv.model import ImageModel
from netlet.models.conv.training import train_image_model
from netlet.network.network import Network
from netlet.utils.config_fields import (
    declare_random_state,
    document_parameters,
)
from netlet.utils.containers import check_targets
from netlet.utils.log import redirect_messages
from netlet.utils.private_api import check_sample_weight
from netlet.utils.random import RandomState
from netlet.utils.typing import Array


@document_parameters
@dataclass(repr=False, eq=False, kw_only=True)
class ConvClassifier(ClassifierMixin, Estimator, ConvConfig):  # type: ignore[misc]
    """Small convolutional image classifier, whose architecture is derived from the image shape.

    X has the shape (n_samples, height, width) or (n_samples, height, width, channels), and holds bytes or
    floats of any scale.

    Fitted attributes: `classes_` and `network_`.
    """

    random_state: RandomState = declare_random_state()

    _kind: ClassVar[str] = "conv-classifier"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from scratch on the images `X` and the labels `y`. Ctrl-C keeps the partly trained model."""
        y = column_or_1d(check_targets(y, sample_weight), warn=True)
        check_classification_targets(y)
        classes = np.unique(y)
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, y, ensure_non_negative=True)
        with redirect_messages(emit_warning):
            self.model_, stop_reason = train_image_model(
                X,
                np.searchsorted(classes, y),
                classes.tolist(),
                self,
                self.random_state,
                sample_weight=sample_weight,
            )
        self.classes_ = classes
        stop_reason.raise_if_interrupted()
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return class probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        return self._get_model().predict_proba(X, self.n_jobs)

    def predict(self, X: Any) -> Array:
        """Return the predicted labels, of shape (n_samples,)."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[class_indices]
        return labels

    @property
    def network_(self) -> Network:
        """The trained network, which takes raw images."""
        return self._get_model().network

    def _get_model(self) -> ImageModel:
        if "model_" not in vars(self):  # scikit-learn's check takes as long as a prediction
            check_is_fitted(self)
        return self.model_

    def _check_loaded_state(self) -> None:
        if not isinstance(self.model_, ImageModel) or self.classes_.shape != (len(self.model_.classes),):
            raise ValueError("classes_ does not match the network's outputs")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
