import json

import numpy as np
import pytest
import safetensors.numpy

from netlet import store
from netlet.errors import InputError, ModelFileError

SETTINGS = {"z": [1, 0.1, None], "labels": ["é", "猫"], "a": {"nested": True}}
ARRAYS = {
    "transposed": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "strided": np.arange(8.0)[::2],
    "big_endian": np.arange(3, dtype=">i4"),
    "scalar": np.array(7, np.uint64),
    "empty": np.zeros((0, 3), np.float32),
    "flags": np.array([True, False]),
}


@pytest.fixture
def path(tmp_path):
    store.write(tmp_path / "model.netlet", "network", SETTINGS, ARRAYS)
    return tmp_path / "model.netlet"


def get_read_error(path):
    with pytest.raises(ModelFileError) as caught:
        store.read(path)
    [line] = str(caught.value).splitlines()
    assert str(path) in line
    return line


def test_read_returns_written_kind_settings_and_arrays(path):
    kind, settings, arrays = store.read(path)
    assert (kind, list(settings.items())) == ("network", list(SETTINGS.items()))
    assert arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        assert (arrays[name].shape, arrays[name].dtype.name) == (array.shape, array.dtype.name)
        assert arrays[name].flags.writeable
        np.testing.assert_array_equal(arrays[name], array)


def test_write_is_independent_of_array_order(path):
    expected_bytes = path.read_bytes()
    store.write(path, "network", SETTINGS, dict(reversed(ARRAYS.items())))
    assert path.read_bytes() == expected_bytes


def test_checksum_matches_format_1_reference():
    saved = store.container.ModelFileContents("network", {"units": 2}, {"W": np.array([[1, 2]], "<f4")})
    assert saved.compute_checksum() == "7e40f614aa87b95d09c55de112a465ed2d1e687dda8b4124b5cfd5755604379f"


def test_write_uses_default_file_permissions(path):
    path.with_name("plain").touch()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode


def test_read_rejects_every_truncation(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        assert "truncated" in get_read_error(path)


def test_read_rejects_flipped_bit_in_any_byte(path):
    content = path.read_bytes()
    for index in range(len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        assert get_read_error(path)


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        (None, "not a netlet model"),
        ({"netlet": json.dumps({"version": 3})}, "format 3.*upgrade"),
        ({"netlet": json.dumps({"version": 1, "kind": [], "settings": {}, "sha256": ""})}, "corrupt"),
        ({"netlet": "[]"}, "corrupt"),
        ({"netlet": "[" * 100_000}, "corrupt"),
    ],
)
def test_read_rejects_missing_or_invalid_manifest(path, metadata, reason):
    path.write_bytes(safetensors.numpy.save({"W": np.ones(2)}, metadata))
    with pytest.raises(ModelFileError, match=reason):
        store.read(path)


def test_read_rejects_csv_missing_file_and_directory(path):
    path.write_text("species,island\nAdelie,Torgersen\n")
    assert "not a netlet model" in get_read_error(path)
    assert "No such file" in get_read_error(path.with_name("absent"))
    assert "directory" in get_read_error(path.parent)


def test_write_rejects_oversized_settings_and_keeps_old_file(path):
    with pytest.raises(InputError, match="up to 100 MB of names"):
        store.write(path, "table", {"categories": "x" * 10**8}, {})
    assert store.read(path).settings == SETTINGS
