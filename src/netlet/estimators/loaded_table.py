"""The table model that `netlet train` saves and `netlet.load` returns."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np

from netlet.estimators.lazy_interface import LazyEstimatorMixin, pack_parameters, unpack_parameters
from netlet.models.table.model import TableModel
from netlet.utils.containers import make_label_array
from netlet.utils.typing import Array


class LoadedTableModel(LazyEstimatorMixin, TableModel):
    """A `TableModel` that also has the interface of `TabularClassifier` or `TabularRegressor`."""

    saved_defaults: ClassVar[Mapping[str, Any]] = {
        "n_networks": None,
        "class_weight": None,
        "use": (),
        "keep_outliers": False,
        "random_state": 0,
    }

    @classmethod
    def from_model(cls, model: TableModel, **parameters: Any) -> Self:
        """Wrap a trained `model`. `parameters` are those in `saved_defaults` that it was trained with."""
        loaded = cls(**_get_fields(model))
        loaded._set_saved_parameters(parameters)
        vars(loaded).update(
            holdout_scores_=model.holdout_scores,
            left_out_=model.encoder.dropped_columns,
            n_features_in_=len(model.encoder.input_names),
            feature_names_in_=np.array(model.encoder.input_names, object),
        )
        if model.target.classes:
            vars(loaded)["classes_"] = make_label_array(model.target.classes)
        return loaded

    def _create_estimator(self) -> Any:
        from netlet.estimators.tabular import TabularClassifier, TabularRegressor

        estimator = TabularClassifier() if self.target.classes else TabularRegressor()
        estimator._set_fitted_attributes(
            TableModel(**_get_fields(self)), list(self.encoder.input_names), False
        )
        return estimator

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = super().get_state()
        return settings | pack_parameters(self, self.saved_defaults), arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls.from_model(TableModel.from_state(settings, arrays), **unpack_parameters(settings))


def _get_fields(model: TableModel) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(TableModel)}
