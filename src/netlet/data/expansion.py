"""The limit on the expansion of compressed data, for tables and for image files."""

from netlet.errors import InputError

MAX_EXPANSION_RATIO = 200
EXPANSION_THRESHOLD_BYTES = 256 << 20  # data up to this size may have any expansion ratio


def check_expansion(expanded_bytes: int, compressed_bytes: int) -> None:
    if expanded_bytes > EXPANSION_THRESHOLD_BYTES and expanded_bytes > MAX_EXPANSION_RATIO * compressed_bytes:
        raise InputError(
            f"it expands to over {EXPANSION_THRESHOLD_BYTES >> 20} MiB at a ratio above the limit of "
            f"{MAX_EXPANSION_RATIO} to 1; if the data is valid, save it without compression"
        )
