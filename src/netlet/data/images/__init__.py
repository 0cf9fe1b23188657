"""Read images and their labels from a directory of image files or from an array file."""

from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from netlet.data.images import arrays, image_files
from netlet.errors import InputError
from netlet.utils.atomic_write import StrPath
from netlet.utils.log import MessageCallback, forward_messages
from netlet.utils.option_names import format_option


class Images(NamedTuple):
    pixels: NDArray[Any]
    labels: NDArray[Any] | None
    files: list[str] | None = None  # relative to the directory


def read_images(
    path: StrPath,
    *,
    labelled: bool = True,
    target: str | None = None,
    split: str = "train",
    shape: tuple[int, ...] | None = None,
    longest_side: int | None = None,
    n_jobs: int | None = None,
    notify: MessageCallback | None = None,
) -> Images:
    """Read a directory with a subdirectory for each class, one image file, or an IDX, .npy or .npz file.

    labelled: whether to read labels too. The result has `pixels`, `labels` and `files`.
    target: the labels of an array file: the path of another file, or the name of an array in the .npz file.
        By default they are detected by name and shape.
    split: if an .npz file has several arrays, those whose name contains this string are used.
    shape: the (height, width, channels) that image files are converted to. By default it is their most
        frequent size, reduced to `longest_side`.
    notify: called with each message for the user. The default is the logger "netlet".
    """
    path = Path(path).expanduser()
    with forward_messages(notify):
        if not (path.is_dir() or image_files.is_image_file(path)):
            return Images(*arrays.read_image_arrays(path, labelled, target, split))
        if target is not None:
            option = format_option("target")
            raise InputError(f"{option} does not apply to image files, whose subdirectories are the classes")
        if path.is_dir():
            directory, files = path, image_files.find_image_files(path)
        else:
            directory, files = path.parent, [Path(path.name)]
        labels = None
        if labelled:
            files, labels = image_files.label_by_subdirectory(directory, files)
        pixels = image_files.decode_images([directory / file for file in files], shape, longest_side, n_jobs)
    return Images(pixels, labels, [image_files.escape_file_name(file.as_posix()) for file in files])
