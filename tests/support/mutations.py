"""Seeded mutations that corrupt the bytes of a model file, and a function that repairs its checksum."""

import json
import math
from collections import defaultdict
from copy import deepcopy

import numpy as np
import safetensors.numpy

from netlet.store.container import MANIFEST_KEY, ModelFileContents
from netlet.store.registry import FILE_KINDS

EDGE_CASE_VALUES = [
    *(None, True, False, "", "x", "float64", "softmax", "\ud800", "a\nb", [], {}, [[]], [None], [1, 1]),
    *(0, 1, -1, 2, 17, 1000, 10**6, 2**31, 2**40, 2**61, 2**63, -(2**63), 2**64, 10**400),
    *(0.5, -0.5, 3.0, 1e-320, 1e308, math.inf, -math.inf, math.nan),
    *("<U100000000", "V8", "O", "F16", "BF16", "I32", "F8_E4M3"),  # NumPy and safetensors dtype names
]
EDGE_CASE_NUMBERS = [0, -1, 1e-45, 1e10, -1e30, 3e38, 1e300, math.inf, math.nan]
DTYPES = ["bool", "int8", "uint8", "int64", "uint64", "float16", "float32", "float64", "complex64"]


def _split_file(data):
    """Return the parsed safetensors header, and the bytes after it."""
    header_end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:header_end]), data[header_end:]


def _join_file(header, body):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def _read_manifest(data):
    return json.loads(_split_file(data)[0]["__metadata__"][MANIFEST_KEY])


def _replace_manifest(data, manifest):
    header, body = _split_file(data)
    return _join_file(header | {"__metadata__": {MANIFEST_KEY: json.dumps(manifest)}}, body)


def _iterate_locations(tree, path=()):
    """Yield (path, container, key) for each value in a JSON tree. The items of a long list share one path."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            child_path = (*path, key if isinstance(tree, dict) or len(tree) < 4 else None)
            yield child_path, tree, key
            yield from _iterate_locations(tree[key], child_path)


def _mutate_tree(tree, random):
    """Delete, duplicate, perturb or replace one random value in a JSON tree."""
    locations_by_path = defaultdict(list)
    for path, *location in _iterate_locations(tree):
        locations_by_path[path].append(location)
    (container, key), (other_container, other_key) = (
        random.choice(random.choice([*locations_by_path.values()])) for _ in range(2)
    )
    value, selector = container[key], random.random()
    if selector < 0.1:
        del container[key]
    elif selector < 0.2:
        container[key] = deepcopy(other_container[other_key])
    elif selector < 0.5 and isinstance(value, list):
        container[key] = random.choice([value[::-1], value[1:], value + value[-1:], value * 50, [value]])
    elif selector < 0.5 and type(value) in (int, float) and abs(value) < 1e300:
        container[key] = random.choice(
            [value + 1, value - 1, -value, value * 2, value * 10**6, value * 10**12]
        )
    else:
        container[key] = deepcopy(random.choice(EDGE_CASE_VALUES))


def mutate_bytes(data, random):
    """Flip a bit, truncate the file, or overwrite, insert or delete bytes."""
    offset = random.randrange(random.choice([len(data), len(data) - len(_split_file(data)[1]), 16]))
    noise = random.randbytes(random.choice([1, 4, 64]))
    flipped = bytes([data[offset] ^ 1 << random.randrange(8)]) + data[offset + 1 :]
    overwritten = noise + data[offset + len(noise) :]
    suffixes = [
        flipped,
        flipped,
        overwritten,
        overwritten,
        b"",
        noise + data[offset:],
        data[offset + len(noise) :],
    ]
    return data[:offset] + random.choice(suffixes)


def mutate_header(data, random):
    """Mutate the layout of the arrays, or a field of the manifest."""
    header, body = _split_file(data)
    if random.random() < 0.7:
        _mutate_tree(header, random)
        return _join_file(header, body)
    field, value = (
        random.choice([*_read_manifest(data)]),
        random.choice(random.choice([EDGE_CASE_VALUES, [*FILE_KINDS]])),
    )
    return _replace_manifest(data, _read_manifest(data) | {field: value})


def mutate_settings(data, random):
    """Mutate one or two values in the model's settings."""
    manifest = _read_manifest(data)
    for _ in range(random.choice([1, 1, 1, 2])):
        _mutate_tree(manifest["settings"], random)
    return _replace_manifest(data, manifest)


def mutate_arrays(data, random):
    """Delete one array, or change its shape, dtype or values."""
    arrays = dict(sorted(safetensors.numpy.load(data).items()))
    name, other_name = random.choices([*arrays], k=2)
    array = np.atleast_1d(arrays.pop(name))

    def replace_elements(fraction):
        is_replaced = np.random.default_rng(random.getrandbits(32)).random(array.shape) < fraction
        return np.where(is_replaced, np.array(random.choice(EDGE_CASE_NUMBERS)).astype(array.dtype), array)

    candidates = [
        *(
            None,
            arrays.get(other_name),
            array[:0],
            array[1:],
            array[..., 1:],
            array.T,
            array.ravel(),
            array[None],
            array[::-1],
            array.sum(),
        ),
        *(
            np.concatenate([array, array]),
            np.concatenate([array, array], -1),
            np.empty((0, 2**40), array.dtype),
        ),
    ]
    with np.errstate(all="ignore"):
        candidates += [
            replace_elements(0.2),
            replace_elements(0.2),
            replace_elements(1),
            replace_elements(1),
            array * -1.0,
        ]
        candidates += [array.astype(dtype) for dtype in random.sample(DTYPES, 4)]
    if (replacement := random.choice(candidates)) is not None:
        arrays[name] = np.array(replacement, order="C")
    return safetensors.numpy.save(arrays, _split_file(data)[0]["__metadata__"])


MUTATIONS = {
    "bytes": mutate_bytes,
    "header": mutate_header,
    "settings": mutate_settings,
    "arrays": mutate_arrays,
}


def repair_checksum(data):
    """Return `data` with the checksum of its current contents, or unchanged if it cannot be parsed."""
    try:
        manifest = _read_manifest(data)
        checksum = ModelFileContents(
            manifest["kind"], manifest["settings"], safetensors.numpy.load(data)
        ).compute_checksum()
    except Exception:
        return data
    return _replace_manifest(data, manifest | {"sha256": checksum})
