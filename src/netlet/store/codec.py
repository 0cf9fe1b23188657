"""Convert an estimator's parameters and attributes to and from JSON values and named arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netlet.errors import InputError
from netlet.store.registry import find_file_kind, resolve_model_class
from netlet.utils.containers import is_instance

Arrays = dict[str, NDArray[Any]]
_MAX_LABEL_BYTES = 4096  # a wider string dtype in a file is replaced by the width of the actual labels


def encode_value(value: Any, name: str, arrays: Arrays) -> Any:
    """Return `value` in a form that JSON can hold, and add its numeric arrays to `arrays` under `name`.

    A value of a type that JSON lacks becomes the object {type tag: contents}.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode_value(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, tuple | range):
        return {"tuple": encode_value(list(value), name, arrays)}
    if isinstance(value, dict):
        return {"dict": encode_value([list(pair) for pair in value.items()], name, arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.ndarray):  # labels or names
        items = (value if value.dtype == object else value.astype(str)).tolist()
        return {"labels": [value.dtype.str, encode_value(items, name, arrays)]}
    if isinstance(value, np.random.RandomState):
        state: Any = value.get_state(legacy=False)
        return {
            "generator": encode_value(state, name, arrays) if state["bit_generator"] == "MT19937" else None
        }
    if is_instance(value, "sklearn.frozen", "FrozenEstimator"):
        value = value.estimator
    if (kind := find_file_kind(value)) is None:
        raise InputError(f"a model file cannot hold {name}, which is a {type(value).__name__}")
    settings, model_arrays = value.get_state()
    arrays |= {f"{name}/{key}": array for key, array in model_arrays.items()}
    return {"model": [kind, f"{name}/", settings]}


def decode_value(value: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Invert `encode_value`. The input comes from a file, and is untrusted."""
    match value:
        case list():
            return [decode_value(item, arrays) for item in value]
        case {"tuple": items}:
            return tuple(decode_value(items, arrays))
        case {"dict": pairs}:
            return dict(decode_value(pairs, arrays))
        case {"array": name}:
            return arrays[name]
        case {"labels": [dtype, items]}:
            if (dtype := np.dtype(dtype)).kind == "V":
                raise ValueError(f"labels cannot have the type {dtype}")
            return np.array(
                decode_value(items, arrays), dtype if dtype.itemsize <= _MAX_LABEL_BYTES else dtype.kind
            )
        case {"generator": None}:  # the state of a generator other than MT19937 is not saved
            return None
        case {"generator": encoded_state}:
            state = decode_value(encoded_state, arrays)
            if not 0 <= state["state"]["pos"] <= len(state["state"]["key"]):  # NumPy does not check it
                raise ValueError("a generator's position is outside its state")
            generator = np.random.RandomState()
            generator.set_state(state)
            return generator
        case {"model": [kind, prefix, settings]}:
            model_arrays = {
                name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)
            }
            return resolve_model_class(kind).from_state(settings, model_arrays)
        case dict():
            raise ValueError(f"unknown type tag {list(value)}")
    return value
