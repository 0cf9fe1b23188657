"""Layers, and their serialization in model files."""

from dataclasses import asdict
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from netlet.errors import InputError
from netlet.network.layers.base import LAYER_REGISTRY, Layer


def serialize_layer(layer: Layer) -> dict[str, Any]:
    """Return the fields of `layer`, and its class name under the key "kind"."""
    class_name = type(layer).__name__
    if LAYER_REGISTRY.get(class_name) is not type(layer):
        raise InputError(
            f"a model file cannot hold the layer {class_name}, whose class lacks @register_layer"
        )
    return {"kind": class_name, **asdict(layer)}


def deserialize_layer(kind: str, **fields: Any) -> Layer:
    """Construct the registered layer whose class name is `kind`, from the items of `serialize_layer`."""
    if kind not in LAYER_REGISTRY:
        for module in iter_modules(__path__):  # built-in layers register themselves on import
            import_module(f"{__name__}.{module.name}")
    if kind not in LAYER_REGISTRY:
        raise ValueError(f"the layer {kind!r:.80} is unknown: import its module first, or upgrade netlet")
    return LAYER_REGISTRY[kind](**fields)
