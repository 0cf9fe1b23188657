import gzip
import struct

import numpy as np
import pytest

from netlet import InputError, read_idx

VALID_IDX_BYTES = b"\0\0\x08\x02" + struct.pack(">2I", 2, 3) + bytes(range(6))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("type_code", "format_character"), {8: "B", 9: "b", 11: "h", 12: "i", 13: "f", 14: "d"}.items()
)
def test_read_idx_returns_every_dtype_in_native_byte_order(tmp_path, compress, type_code, format_character):
    expected = (np.arange(24) * 11 - 100).astype(format_character).reshape(2, 3, 4)
    data = struct.pack(f">H2B3I24{format_character}", 0, type_code, 3, 2, 3, 4, *expected.flat)
    (tmp_path / "data").write_bytes(compress(data))
    array = read_idx(tmp_path / "data")
    np.testing.assert_array_equal(array, expected, strict=True)
    assert array.flags.writeable


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not an IDX file"),
        (b"a,b\n1,2\n", "not an IDX file"),
        (b"\0\0\x07\x01\0\0\0\0", "not an IDX file"),
        (VALID_IDX_BYTES[:9], "header is truncated"),
        (VALID_IDX_BYTES[:-1], r"\(2, 3\) needs 6 bytes, got 5"),
        (VALID_IDX_BYTES + b"\0", "got 7"),
        (b"\0\0\x0e\x03" + b"\xff" * 12, "got 0"),
        (gzip.compress(VALID_IDX_BYTES, mtime=0)[:-9], "ended before"),
    ],
)
def test_read_idx_reports_path_and_cause_for_invalid_file(tmp_path, data, message):
    (tmp_path / "digits").write_bytes(data)
    with pytest.raises(InputError, match=f"digits: .*{message}"):
        read_idx(tmp_path / "digits")


def test_read_idx_raises_input_error_for_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_idx(tmp_path / "absent")
