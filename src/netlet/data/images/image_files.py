"""Decode PNG, JPEG and other image files into one uint8 array."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.parallel import parallel_map, resolve_thread_count

DEFAULT_LONGEST_SIDE = 64
_FORMATS = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "PPM": (".pgm", ".ppm"),
}
_SUFFIXES = {suffix for suffixes in _FORMATS.values() for suffix in suffixes}
_SPLIT_NAMES = {"train", "test", "val", "valid", "validation"}
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_MAX_SIZE_SAMPLE_COUNT = 500  # evenly spaced files, whose sizes decide the output size
_MIN_PARALLEL_PIXEL_COUNT = 2**14  # decoding a smaller image is mostly Python, which holds the GIL
_MIN_WHITE_LEVEL = 224


def is_image_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a supported image format."""
    return path.suffix.lower() in _SUFFIXES


def escape_file_name(name: str) -> str:
    """Return `name` with backslash escapes for the bytes that are not valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def find_image_files(directory: Path) -> list[Path]:
    """Return the sorted relative paths of the image files under `directory`, without hidden ones."""

    def raise_read_error(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    files: list[Path] = []
    for root, subdirectories, names in os.walk(directory, onerror=raise_read_error, followlinks=True):
        relative_root = Path(root).relative_to(directory)
        # A symbolic link to an ancestor would be an infinite loop.
        ancestors = {(directory / parent).resolve() for parent in (relative_root, *relative_root.parents)}
        subdirectories[:] = [
            name
            for name in subdirectories
            if not _is_hidden(name) and Path(root, name).resolve() not in ancestors
        ]
        files += [relative_root / name for name in names if not _is_hidden(name)]
    image_paths = sorted(filter(is_image_file, files))
    other_paths = [file for file in files if not is_image_file(file)]
    if not image_paths:
        hint = f"; to read an array file such as {min(other_paths)}, pass its path" if other_paths else ""
        raise InputError(f"{directory} holds no PNG or JPEG files{hint}")
    if other_paths:
        log_message(f"skipped {len(other_paths):,} files without an image suffix, such as {min(other_paths)}")
    return image_paths


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def label_by_subdirectory(directory: Path, files: list[Path]) -> tuple[list[Path], NDArray[Any]]:
    """Return the `files` that are in a subdirectory of `directory`, and its name as the label of each."""
    labeled_files = [file for file in files if len(file.parts) > 1]
    if not labeled_files:
        raise InputError(f"the images in {directory} have no classes: put each class in a subdirectory")
    labels = [escape_file_name(file.parts[0]) for file in labeled_files]
    if set(labels) <= _SPLIT_NAMES and len(labeled_files[0].parts) > 2:
        raise InputError(f"{directory} holds splits, not classes: pass one, such as {directory / labels[-1]}")
    if skipped_count := len(files) - len(labeled_files):
        log_message(f"skipped {skipped_count:,} images that are not in a class subdirectory")
    return labeled_files, np.array(labels)


def decode_images(
    paths: Sequence[Path], shape: tuple[int, ...] | None, longest_side: int | None, n_jobs: int | None
) -> NDArray[np.uint8]:
    """Return the images as an array of shape (image_count, height, width, channel_count).

    If `shape` is None, the size is that of most images, or else the median by area, reduced to
    `longest_side`; and there are 3 channels if any image has color, otherwise 1.
    """
    size_counts = Counter(map(_read_display_size, paths[:: len(paths) // _MAX_SIZE_SAMPLE_COUNT + 1]))
    modal_size, modal_count = size_counts.most_common(1)[0]
    sizes = sorted(size_counts.elements(), key=np.prod)
    height, width = modal_size if 2 * modal_count > len(sizes) else sizes[len(sizes) // 2]
    worker_count = resolve_thread_count(
        n_jobs, len(paths) if height * width >= _MIN_PARALLEL_PIXEL_COUNT else 1
    )
    if shape is None:
        scale = min((longest_side or DEFAULT_LONGEST_SIDE) / max(height, width), 1)
        height, width = (max(round(length * scale), 1) for length in (height, width))
    elif shape[2] in (1, 3):
        height, width = shape[:2]
    else:
        raise InputError(f"the model expects {shape[2]} channels, but image files are read with 1 or 3")
    if set(size_counts) != {(height, width)}:
        log_message(f"images are resized to width {width} and height {height}")

    def decode_all(channel_count: int) -> NDArray[np.uint8]:
        pixels = np.empty((len(paths), height, width, channel_count), np.uint8)

        def store_image(index: int) -> None:
            image = _decode_image(paths[index], (width, height), shape[2] if shape else 3)
            if image.shape[2] > channel_count and (image != image[..., :1]).any():
                raise _NotGrayscaleError
            pixels[index] = image[..., :channel_count]

        parallel_map(store_image, range(len(paths)), worker_count)
        return pixels

    try:
        return decode_all(shape[2] if shape else 1)
    except _NotGrayscaleError:
        pass  # retry outside the handler, whose traceback keeps the grayscale array in memory
    return decode_all(3)


class _NotGrayscaleError(Exception):
    """An image has color, but the output array has one channel."""


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Yield the image, and convert errors to `InputError`. Pillow decodes lazily, inside the `with` block."""
    try:
        with Image.open(path, formats=list(_FORMATS)) as image:
            yield image
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, UnidentifiedImageError):
            reason = "it is not an image in a supported format"
        raise InputError(f"cannot read {escape_file_name(str(path))}: {reason}") from error


def _read_display_size(path: Path) -> tuple[int, int]:
    """Return (height, width) after the EXIF rotation."""
    with _open_image(path) as image:
        is_transposed = image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSED_ORIENTATIONS
        return image.size if is_transposed else (image.height, image.width)


def _decode_image(path: Path, size: tuple[int, int], channel_count: int) -> NDArray[np.uint8]:
    """Return the image as a viewer shows it, resized to `size`, which is (width, height).

    The shape is (height, width, 1) for a grayscale file, and (height, width, channel_count) otherwise.
    """
    with _open_image(path) as image:
        image.draft(None, (2 * max(size),) * 2)  # a large JPEG is decoded at a fraction of its size
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
            raise ValueError("its 32-bit pixels have no fixed range; save the images in an .npz file")
        if image.mode.startswith("I"):  # 16 bits, which Pillow would clip
            image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
        if image.has_transparency_data:
            image = _composite_on_background(image.convert("RGBA"))
        image = image.convert("L" if channel_count == 1 or image.mode in ("1", "L") else "RGB")
        return np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3.0)))


def _composite_on_background(image: Image.Image) -> Image.Image:
    """Composite an RGBA image on white, or on black if all its visible pixels are nearly white."""
    pixels = np.asarray(image)
    visible = pixels[pixels[..., 3] > 0, :3]
    color = "black" if visible.size and visible.min() >= _MIN_WHITE_LEVEL else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, color), image)
