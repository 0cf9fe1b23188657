"""Read images and their labels from IDX, .npy and .npz files."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from netlet.data.images.idx import read_idx
from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option
from netlet.utils.typing import Array

_LABEL_NAMES = {"y", "label", "labels", "target", "targets"}


def read_image_arrays(
    path: Path, has_labels: bool, target: str | None, split: str
) -> tuple[Array, Array | None]:
    """Return the pixels, and with `has_labels` the labels. `read_images` describes `target` and `split`."""
    arrays = _load_arrays(path)
    image_names = [name for name, array in arrays.items() if array.ndim in (3, 4)]
    candidates = [name for name in image_names if split in name.lower()] or image_names
    if len(candidates) != 1:
        shapes = ", ".join(f"{name} {array.shape}".strip() for name, array in arrays.items())
        raise InputError(f"{path} must hold one array of images with 3 or 4 dimensions, got {shapes}")
    pixels = arrays[candidates[0]]
    if len(image_names) > 1:
        log_message(f"read the image array {candidates[0]!r} from {path}")
    if not len(pixels):
        raise InputError(f"{path} holds no images")
    if not has_labels:
        return pixels, None
    labels = _find_labels(path, arrays, len(pixels), target, split)
    if labels.shape not in ((len(pixels),), (len(pixels), 1)):
        raise InputError(f"{len(pixels):,} images need one label each, got labels of shape {labels.shape}")
    if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels % 1 == 0).all()):
        raise InputError("class labels must be integers or strings, got fractions or NaN")
    return pixels, labels.ravel().astype({"f": int, "S": str}.get(labels.dtype.kind, labels.dtype))


def _find_labels(
    path: Path, arrays: Mapping[str, Array], image_count: int, target: str | None, split: str
) -> Array:
    """Return the label array: one of `arrays`, or the contents of a separate file."""
    option = format_option("target")
    if "" in arrays:  # `path` holds a single array
        labels_path = get_labels_path(path, target)
        if not target and (labels_path == path or not labels_path.exists()):
            raise InputError(f"found no labels for {path}: pass their file with {option}")
        return next(iter(_load_arrays(labels_path).values()))
    label_shapes = (image_count,), (image_count, 1)
    names = [target] if target else [name for name, array in arrays.items() if array.shape in label_shapes]
    names = [name for name in names if split in name.lower()] or names
    names = [name for name in names if _LABEL_NAMES & set(name.lower().split("_"))] or names
    if len(names) != 1 or names[0] not in arrays:
        raise InputError(f"name the labels with {option}: {path} has {', '.join(map(repr, arrays))}")
    return arrays[names[0]]


def get_labels_path(path: Path, target: str | None) -> Path:
    """Return the path of the labels for the images in `path`. The default follows MNIST's file names."""
    if path.suffix.lower() == ".npz":
        return path
    name = path.name.replace("images", "labels").replace("idx3", "idx1").replace("idx4", "idx1")
    return Path(target).expanduser() if target else path.with_name(name)


def _load_arrays(path: Path) -> dict[str, Array]:
    """Return the arrays of a file by name. The single array of an IDX or .npy file has the name ""."""
    if path.suffix.lower() not in (".npy", ".npz"):
        return {"": read_idx(path)}
    try:
        with open(path, "rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return {"": content}
            return {name: np.asarray(array) for name, array in content.items()}
    except (EOFError, OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is corrupt, or holds pickled Python objects"
        raise InputError(f"cannot read {path}: {reason}") from error
