"""The container of every model file: safetensors, with a manifest and a checksum."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from netlet.errors import InputError, ModelFileError
from netlet.store.migrations import upgrade_settings
from netlet.utils.atomic_write import StrPath, write_atomically

FORMAT_VERSION = 2
MANIFEST_KEY = "netlet"  # the only metadata key, because safetensors orders several at random
# The exceptions that a constructor may raise if its settings or arrays are of the wrong type, shape or size.
_MALFORMED_DATA_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    TypeError,
    ValueError,
)


class ModelFileContents(NamedTuple):
    """The contents of a model file."""

    kind: str
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def compute_checksum(self) -> str:
        """Return the SHA-256 of the kind, the settings, and each array's name, type, shape and bytes."""
        arrays = sorted(self.arrays.items())
        layout = [(name, array.dtype.str, array.shape) for name, array in arrays]
        digest = hashlib.sha256(json.dumps([self.kind, self.settings, layout]).encode())
        for _, array in arrays:
            digest.update(array.data)
        return digest.hexdigest()


def write(
    path: StrPath,
    kind: str,
    settings: dict[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    permissions_from: StrPath | None = None,
) -> None:
    """Save a model atomically. The same arguments always give the same bytes."""
    # safetensors copies an array's memory whatever its strides, which would scramble a transposed one.
    contiguous_arrays = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C") for name, array in arrays.items()
    }
    checksum = ModelFileContents(kind, settings, contiguous_arrays).compute_checksum()
    manifest = {"version": FORMAT_VERSION, "kind": kind, "settings": settings, "sha256": checksum}
    try:
        data = safetensors.numpy.save(contiguous_arrays, {MANIFEST_KEY: json.dumps(manifest)})
    except SafetensorError as error:
        limit = "a file holds up to 100 MB of names, categories and other settings"
        raise InputError(f"cannot write {path}: {limit if 'too large' in str(error) else error}") from error
    # `safetensors.numpy.save_file` would make the file unreadable by other users.
    with write_atomically(path, permissions_from) as temporary_path:
        temporary_path.write_bytes(data)


def read(path: StrPath) -> ModelFileContents:
    """Return the verified contents of a model file, or raise `ModelFileError` with the reason."""
    try:
        # `open` comes first because its errors for a missing or unreadable file are clearer.
        with open(path, "rb"), safe_open(path, framework="numpy") as file:
            manifest = _parse_manifest(path, file.metadata() or {})
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        saved = ModelFileContents(manifest["kind"], manifest["settings"], arrays)
        if saved.compute_checksum() != manifest["sha256"]:
            raise ModelFileError(f"{path} is corrupt: its contents do not match its checksum")
        if invalid_dtypes := [array.dtype for array in arrays.values() if array.dtype.kind not in "biuf"]:
            raise ModelFileError(f"{path} is corrupt: unsupported array dtype {invalid_dtypes[0]}")
        saved = saved._replace(settings=upgrade_settings(manifest["version"], saved.kind, saved.settings))
    except ModelFileError:
        raise
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror or error}") from error
    except MemoryError as error:
        raise ModelFileError(f"cannot read {path}: it does not fit in memory") from error
    except SafetensorError as error:
        raise ModelFileError(f"{path} is not a netlet model, or is truncated or corrupt") from error
    except _MALFORMED_DATA_ERRORS as error:
        raise ModelFileError(f"{path} is corrupt: its header is malformed") from error
    return saved


@contextmanager
def translate_load_errors(path: StrPath, kind: str) -> Iterator[None]:
    """Convert errors from constructing a model inside the `with` block to a one-line `ModelFileError`."""
    try:
        yield
    except _MALFORMED_DATA_ERRORS as error:
        reason = shorten(f"{type(error).__name__}: {error}", 300, placeholder="...")
        raise ModelFileError(f"{path} does not hold a valid {kind} model ({reason})") from error


def _parse_manifest(path: StrPath, metadata: Mapping[str, str]) -> dict[str, Any]:
    """Parse the manifest. The version is checked first, since a newer format may change all the rest."""
    if MANIFEST_KEY not in metadata:
        raise ModelFileError(f"{path} is a safetensors file, but not a netlet model")
    manifest: dict[str, Any] = json.loads(metadata[MANIFEST_KEY])
    match manifest:
        case {"version": int(version)} if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format {version}, and this netlet reads up to {FORMAT_VERSION}: upgrade netlet"
            )
        case {"version": int(version), "kind": str(), "settings": dict(), "sha256": str()} if version >= 1:
            return manifest
    raise ValueError("a field of the manifest is missing or of the wrong type")
