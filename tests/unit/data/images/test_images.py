"""Reading directories of image files, and array files."""

import gzip

import numpy as np
import pytest
from PIL import ExifTags, Image

from netlet import InputError, read_images

RNG = np.random.default_rng(0)
COLOR_IMAGE, GRAY_IMAGE = (
    RNG.integers(256, size=(6, 10, 3), dtype=np.uint8),
    RNG.integers(256, size=(6, 10), dtype=np.uint8),
)
X, Y = RNG.integers(256, size=(5, 3, 4), dtype=np.uint8), np.arange(5, dtype=np.uint8)


def save_image(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def read_pixels(path, shape=None):
    return read_images(path, labelled=False, shape=shape).pixels[0]


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(gzip.compress(header + array.tobytes()))
    return path


def test_read_images_labels_by_subdirectory_and_reports_skipped_files(tmp_path):
    for name in ("b/2.PNG", "a/deep/1.png", "a/0.bmp", "loose.png", ".git/3.png", "a/._0.png"):
        save_image(tmp_path / name, COLOR_IMAGE if name == "b/2.PNG" else GRAY_IMAGE)
    (tmp_path / "a" / "notes.txt").touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    messages = []
    pixels, labels, files = read_images(tmp_path, notify=messages.append)
    assert (files, labels.tolist()) == (["a/0.bmp", "a/deep/1.png", "b/2.PNG"], ["a", "a", "b"])
    np.testing.assert_array_equal(pixels, [np.dstack([GRAY_IMAGE] * 3)] * 2 + [COLOR_IMAGE])
    assert "notes.txt" in messages[0]
    assert "1 images that are not in a class subdirectory" in messages[1]
    assert "loose.png" in read_images(tmp_path, labelled=False).files


@pytest.mark.parametrize("mode", ["L", "RGB", "P", "LA", "RGBA", "I;16"])
def test_read_images_returns_one_channel_for_gray_pixels_in_any_mode(tmp_path, mode):
    image = (
        Image.fromarray(GRAY_IMAGE.astype(np.uint16) * 257)
        if mode == "I;16"
        else Image.fromarray(GRAY_IMAGE).convert(mode)
    )
    np.testing.assert_array_equal(read_pixels(save_image(tmp_path / "a.png", image)), GRAY_IMAGE[..., None])


def test_read_images_applies_palette_colors_and_transparency(tmp_path):
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette([200, 0, 0, 0, 90, 0, 1, 2, 3])
    assert read_pixels(save_image(tmp_path / "a.png", image, transparency=2)).tolist() == [
        [[200, 0, 0], [0, 90, 0], [255] * 3]
    ]


@pytest.mark.parametrize(("foreground", "background"), [(0, 255), (255, 0)])
def test_read_images_composites_transparent_pixels_on_contrasting_background(
    tmp_path, foreground, background
):
    pixels = np.array([[[foreground] * 3 + [255], [foreground] * 3 + [0]]], np.uint8)
    assert read_pixels(save_image(tmp_path / "a.png", pixels)).ravel().tolist() == [foreground, background]


@pytest.mark.parametrize(("orientation", "rotation_count"), [(3, 2), (6, 1), (8, -1)])
@pytest.mark.parametrize(("name", "tolerance"), [("a.png", 0), ("a.jpg", 6)])
def test_read_images_applies_exif_orientation(tmp_path, orientation, rotation_count, name, tolerance):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = save_image(tmp_path / name, np.rot90(GRAY_IMAGE, rotation_count), exif=exif, quality=100)
    np.testing.assert_allclose(read_pixels(path)[..., 0].astype(int), GRAY_IMAGE, atol=tolerance)


def test_read_images_resizes_to_most_frequent_size_or_requested_shape(tmp_path):
    for index, size in enumerate([(200, 100), (200, 100), (31, 57)]):
        save_image(
            tmp_path / "a" / f"{index}.jpg", Image.new("CMYK" if index else "RGB", size, (0, 255, 255, 0))
        )
    pixels = read_images(tmp_path).pixels
    assert pixels.shape == (3, 32, 64, 3)
    np.testing.assert_allclose(pixels.mean(axis=(1, 2)), [[0, 255, 255], [255, 0, 0], [255, 0, 0]], atol=2)
    assert read_images(tmp_path, longest_side=10).pixels.shape == (3, 5, 10, 3)
    assert read_images(tmp_path, shape=(7, 9, 1)).pixels.shape == (3, 7, 9, 1)


@pytest.mark.parametrize("kept_fraction", [0, 0.05, 0.6])
@pytest.mark.parametrize("name", ["bad.png", "bad.jpg"])
def test_read_images_error_names_truncated_file(tmp_path, name, kept_fraction):
    image = RNG.integers(256, size=(150, 150), dtype=np.uint8)
    save_image(tmp_path / "a" / "good.png", image)
    content = (path := save_image(tmp_path / "a" / name, image)).read_bytes()
    path.write_bytes(content[: int(kept_fraction * len(content))])
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read_images(tmp_path)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no PNG or JPEG"),
        (["1.png"], "each class in a subdirectory"),
        (["train/a/1.png", "test/a/1.png"], "splits"),
    ],
)
def test_read_images_rejects_directory_without_classes(tmp_path, names, message):
    for name in names:
        save_image(tmp_path / name, GRAY_IMAGE)
    with pytest.raises(InputError, match=message):
        read_images(tmp_path)


def test_read_images_finds_idx_labels_by_file_name_or_target(tmp_path):
    images = write_idx(tmp_path / "train-images-idx3-ubyte.gz", X)
    with pytest.raises(InputError, match="target="):
        read_images(images)
    write_idx(tmp_path / "train-labels-idx1-ubyte.gz", Y)
    np.testing.assert_equal(tuple(read_images(images)), (X, Y, None))
    np.save(tmp_path / "other.npy", Y[::-1])
    np.testing.assert_equal(read_images(images, target=str(tmp_path / "other.npy")).labels, Y[::-1])


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"arr_0": X, "arr_1": Y}, {}),
        ({"images": X, "ids": Y + 7, "labels": Y[:, None] * 1.0}, {}),
        ({"x_test": ~X, "y_test": ~Y, "x_train": X, "y_train": Y}, {}),
        ({"x_test": X, "y_test": Y, "x_train": ~X, "y_train": ~Y}, {"split": "test"}),
        ({"X": X, "y": ~Y, "coarse": Y}, {"target": "coarse"}),
    ],
)
def test_read_images_selects_image_and_label_arrays_of_npz_file(tmp_path, arrays, options):
    np.savez(tmp_path / "a.npz", **arrays)
    np.testing.assert_equal(read_images(tmp_path / "a.npz", **options)[:2], (X, Y))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": X.reshape(5, -1), "y": Y}, "one array of images"),
        ({"a": X, "b": X, "y": Y}, "one array of images"),
        ({"X": X, "a": Y, "b": Y}, "target="),
        ({"X": X, "y": Y / 2}, "fractions"),
        ({"X": X, "y": Y.astype(object)}, "Python objects"),
        ({"X": X[:0], "y": Y[:0]}, "no images"),
    ],
)
def test_read_images_rejects_ambiguous_or_invalid_npz_file(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_images(tmp_path / "a.npz")
