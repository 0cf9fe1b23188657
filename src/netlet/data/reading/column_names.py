"""Normalize, match and deduplicate column names."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from netlet.errors import InputError
from netlet.utils.formatting import format_truncated_list

_INVISIBLE_CHARACTERS = "\ufeff\u200b\u200e\u200f\u202a\u202b\u202c"  # BOM, zero-width space, bidi controls


def clean_name(name: str) -> str:
    """Return `name` in NFC form, with whitespace collapsed and no invisible characters at its ends."""
    return " ".join(unicodedata.normalize("NFC", name).strip(_INVISIBLE_CHARACTERS).split())


@lru_cache(maxsize=2**12)
def get_name_key(name: str) -> str:
    """Return the key by which names are compared: `name`, cleaned and case-folded."""
    return clean_name(name).casefold()


def match_columns(requested_names: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Map each of `requested_names` to its match in `names`, and omit those that have none.

    An exact match has priority. Otherwise, case and extra whitespace are ignored.

    Raises:
        InputError: A requested name has several inexact matches.
    """
    requested_names, available_names = dict.fromkeys(requested_names), dict.fromkeys(names)
    names_by_key = defaultdict(list)
    for name in available_names:
        if name not in requested_names:
            names_by_key[get_name_key(name)].append(name)
    matches = {}
    for name in requested_names:
        candidates = [name] if name in available_names else names_by_key.pop(get_name_key(name), [])
        if len(candidates) > 1:
            raise InputError(
                f"column {name!r} could be {candidates[0]!r} or {candidates[1]!r}; pass the exact name"
            )
        if candidates:
            matches[name] = candidates[0]
    return matches


def find_column(name: str, names: Iterable[str], noun: str = "column") -> str:
    """Return the match of `name` in `names`, or raise `InputError` that suggests the most similar name.

    `noun` describes the named object in the error message, such as "column" or "sheet".
    """
    names = list(names)
    if matches := match_columns([name], names):
        return matches[name]
    from difflib import get_close_matches

    name_by_key = {get_name_key(candidate): candidate for candidate in names}
    if similar_keys := get_close_matches(get_name_key(name), name_by_key, n=1):
        raise InputError(f"there is no {noun} {name!r}; did you mean {name_by_key[similar_keys[0]]!r}?")
    raise InputError(
        f"there is no {noun} {name!r}; the {noun}s are {format_truncated_list(map(repr, names), 10)}"
    )


def check_column_name(name: str) -> None:
    """Reject the column names `*` and `^...$`, which Polars interprets as selectors of other columns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        raise InputError(f"the column name {name!r} is a wildcard or regular expression in Polars; rename it")


def get_positional_name(index: int) -> str:
    """Return the name of the unnamed column at `index`: `column_1` for index 0."""
    return f"column_{index + 1}"


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return `names` with the first unused suffix of `_2`, `_3`, ... appended to each duplicate."""
    used_names = set(names)
    suffixes = dict.fromkeys(names, 0)
    unique_names = []
    for name in names:
        suffixes[name] += 1
        while suffixes[name] > 1 and f"{name}_{suffixes[name]}" in used_names:
            suffixes[name] += 1
        unique_names.append(f"{name}_{suffixes[name]}" if suffixes[name] > 1 else name)
        used_names.add(unique_names[-1])
    return unique_names
