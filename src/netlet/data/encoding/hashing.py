"""Recognize rare category values by a truncated, salted hash that standard ONNX operators can compute.

ONNX has no access to a string's bytes, but a regular expression can test the character at one position. The
hash is therefore tabulation hashing: a sum of pseudorandom weights, one per bit of each character's index.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

PREFIX_LENGTH, MAX_LENGTH = 32, 64  # of a long value, only a prefix and a suffix are hashed
HASHES_PER_VALUE = 4096  # one unseen value in this many matches a stored hash
MAX_MODULUS = 2**40


@dataclass(frozen=True)
class HashedCategories:
    """Lookup of category codes by hash. The field names are keys of the model file format."""

    salt: str
    alphabet: str  # the distinct characters of the values, sorted
    length: int  # the number of positions that are hashed
    modulus: int
    hashes: tuple[int, ...]
    codes: tuple[int, ...]  # of each hash, from 0

    def __post_init__(self) -> None:
        if not (
            isinstance(self.salt, str)
            and isinstance(self.alphabet, str)
            and all(type(n) is int for n in (self.length, self.modulus, *self.hashes, *self.codes))
            and 0 < len(self.alphabet) == len(set(self.alphabet))
            and 0 < self.length <= MAX_LENGTH
            and 0 < self.modulus <= MAX_MODULUS
            and len(set(self.hashes)) == len(self.hashes) == len(self.codes)
            and all(0 <= value < self.modulus for value in self.hashes)
            and set(self.codes) == set(range(self.category_count))
        ):
            raise ValueError("the state of the hashed categories is invalid")

    @classmethod
    def fit(cls, groups: Mapping[str, int]) -> Self:
        """Build the lookup from `groups`, which maps each spelling to its category index.

        Codes are assigned in hash order, so that they do not reveal the order of the strings.
        """
        texts = sorted(groups)
        salt = hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]
        alphabet = "".join(sorted(set().union(*texts))) or " "
        length = min(max(map(len, texts)) + 1, MAX_LENGTH)
        hasher = cls(salt, alphabet, length, HASHES_PER_VALUE * len(texts), (), ())
        by_hash = dict(sorted((hasher.compute_hash(text), groups[text]) for text in texts))
        codes = {group: code for code, group in enumerate(dict.fromkeys(by_hash.values()))}
        return replace(hasher, hashes=tuple(by_hash), codes=tuple(codes[group] for group in by_hash.values()))

    @cached_property
    def category_count(self) -> int:
        return len(set(self.codes))

    @cached_property
    def character_indices(self) -> dict[str, int]:
        """Return the 1-based index of each character of `alphabet`.

        A position beyond the end of the text has the index 0, and any other character has every bit set.
        """
        return {character: index for index, character in enumerate(self.alphabet, 1)}

    @cached_property
    def positions(self) -> list[int]:
        """Return the indices of the hashed characters; negative indices count from the end."""
        return [*range(min(self.length, PREFIX_LENGTH)), *range(PREFIX_LENGTH - self.length, 0)]

    @cached_property
    def weights(self) -> NDArray[np.int64]:
        """Return the pseudorandom weights, of shape (position_count, bits per character index)."""
        shape = self.length, (len(self.alphabet) + 1).bit_length()
        stream = hashlib.shake_128(self.salt.encode()).digest(8 * shape[0] * shape[1])
        return np.asarray(np.frombuffer(stream, "<u8") % self.modulus, np.int64).reshape(shape)

    def compute_hash(self, text: str) -> int:
        """Return the hash of `text`, in [0, modulus)."""
        indices = [
            self.character_indices.get(text[position], -1) if -len(text) <= position < len(text) else 0
            for position in self.positions
        ]
        bits = np.array(indices)[:, None] >> np.arange(self.weights.shape[1]) & 1
        return int(np.vdot(bits, self.weights)) % self.modulus

    @cached_property
    def _codes_by_hash(self) -> dict[int, int]:
        return dict(zip(self.hashes, self.codes, strict=True))

    def find_code(self, text: str) -> int | None:
        """Return the code of `text`, or None if its hash is not stored."""
        return self._codes_by_hash.get(self.compute_hash(text))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Validate and load the result of `dataclasses.asdict`."""
        return cls(**{**state, "hashes": tuple(state["hashes"]), "codes": tuple(state["codes"])})
