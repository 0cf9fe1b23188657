"""The image model that `netlet train --model conv` saves and `netlet.load` returns."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self

from netlet.estimators.lazy_interface import LazyEstimatorMixin, pack_parameters, unpack_parameters
from netlet.models.conv.config import ConvConfig
from netlet.models.conv.model import ImageModel
from netlet.utils.containers import make_label_array
from netlet.utils.typing import Array

# `epochs` is read from the training history. The other two are resources of one run.
_UNSAVED_PARAMETERS = ("epochs", "time_limit", "n_jobs")


class LoadedImageModel(LazyEstimatorMixin, ImageModel):
    """An `ImageModel` that also has the interface of `ConvClassifier`."""

    saved_defaults: ClassVar[Mapping[str, Any]] = {
        field.name: field.default for field in fields(ConvConfig) if field.name not in _UNSAVED_PARAMETERS
    } | {"random_state": 0}
    n_jobs: int | None = None

    @classmethod
    def from_model(cls, model: ImageModel, **parameters: Any) -> Self:
        """Wrap a trained `model`. `parameters` are those in `saved_defaults` that it was trained with."""
        loaded = cls(**_get_fields(model))
        loaded._set_saved_parameters(parameters)
        vars(loaded).update(
            epochs=len(model.network.history.loss) or None, classes_=make_label_array(model.classes)
        )
        return loaded

    @property
    def holdout_scores_(self) -> Mapping[str, Any] | None:
        """The scores on the images that `netlet train` held out. None after `fit`, which holds out none."""
        return self.holdout_scores

    @property
    def n_features_in_(self) -> int:
        """The size of the second axis of `X`, as scikit-learn defines it: the image height."""
        return self.network.input_shape[0]

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> Array:
        """Return probabilities of shape (image_count, class_count), in the order of `classes_`."""
        return super().predict_proba(X, n_jobs or self.n_jobs)

    def _create_estimator(self) -> Any:
        from netlet.estimators.convolutional import ConvClassifier

        estimator = ConvClassifier()
        estimator.model_, estimator.classes_ = ImageModel(**_get_fields(self)), self.classes_
        return estimator

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = super().get_state()
        return settings | pack_parameters(self, self.saved_defaults), arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls.from_model(ImageModel.from_state(settings, arrays), **unpack_parameters(settings))


def _get_fields(model: ImageModel) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(ImageModel)}
