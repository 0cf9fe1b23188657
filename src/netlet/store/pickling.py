"""Pickle models by their file kind and versioned state, so that moving a class breaks no pickle.

Pickles name `restore_model` and `create_instance` by their import path, which therefore must not change.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from netlet.errors import ModelFileError
from netlet.store.container import FORMAT_VERSION
from netlet.store.migrations import upgrade_settings
from netlet.store.registry import FILE_KINDS, resolve_model_class

# The models inside estimators, which are never the top level of a model file.
_INNER_MODEL_CLASSES = {
    "mlp-model": "netlet.models.mlp.model:MLPModel",
    "autoencoder-model": "netlet.models.autoencoder.model:AutoencoderModel",
}


def _resolve_class(kind: str) -> Any:
    return (
        resolve_name(_INNER_MODEL_CLASSES[kind])
        if kind in _INNER_MODEL_CLASSES
        else resolve_model_class(kind)
    )


def _get_class_reference(instance: object, kind: str | None) -> Any:
    """Return `kind` if it names the class of `instance`. A user's subclass is pickled by its import path."""
    is_registered = kind in _INNER_MODEL_CLASSES or kind in FILE_KINDS
    return kind if kind and is_registered and _resolve_class(kind) is type(instance) else type(instance)


def reduce_model(model: Any, kind: str, **attributes: Any) -> tuple[Any, ...]:
    """Return the `__reduce__` value of a model with `get_state` and `from_state`.

    `attributes` are those that the state omits, such as `n_jobs`.
    """
    arguments = kind, _get_class_reference(model, kind), FORMAT_VERSION, *model.get_state()
    return restore_model, arguments, attributes


def restore_model(
    kind: str, class_reference: Any, version: int, settings: dict[str, Any], arrays: Mapping[str, Any]
) -> Any:
    """Return the model that `reduce_model` pickled, after upgrading its state to the current format."""
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"the pickle has format {version}, and this netlet reads up to {FORMAT_VERSION}: upgrade netlet"
        )
    model_class = _resolve_class(kind) if isinstance(class_reference, str) else class_reference
    return model_class.from_state(upgrade_settings(version, kind, settings), arrays)


def reduce_estimator(estimator: Any, kind: str | None) -> tuple[Any, ...]:
    """Return the `__reduce__` value of a fitted or unfitted estimator.

    Its attributes are pickled as they are, since a model file would omit scikit-learn's and the user's. The
    models among them use `reduce_model`.
    """
    return create_instance, (_get_class_reference(estimator, kind),), estimator.__getstate__()


def create_instance(class_reference: Any) -> Any:
    """Return an uninitialized instance of the class that `reduce_estimator` pickled."""
    cls = _resolve_class(class_reference) if isinstance(class_reference, str) else class_reference
    return cls.__new__(cls)
