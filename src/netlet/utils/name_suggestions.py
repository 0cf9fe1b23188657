"""Suggest the valid name of an activation or a loss, given its name in another library or a misspelling."""

from collections.abc import Collection

# Each string lists equivalent names, in the form that `_normalize_name` returns.
_SYNONYM_GROUPS = (
    "identity linear",
    "sigmoid logistic expit",
    "silu swish",
    "exp exponential",
    "leakyrelu lrelu",
    "elu",
    "gelu gelutanh gelunew",
    "squarederror mse meansquarederror l2 squared leastsquares",
    "absoluteerror mae meanabsoluteerror l1 absolute",
    "huber smoothl1",
    "quantile pinball",
    "poisson poissonnll",
    "crossentropy categoricalcrossentropy sparsecategoricalcrossentropy binarycrossentropy "
    "bce bcewithlogits ce log logistic nll",
)
_MIN_SIMILARITY = 0.75


def _normalize_name(name: str) -> str:
    """Return `name` in lowercase, without punctuation and without the suffix of "MSELoss" or "log_loss"."""
    return "".join(filter(str.isalnum, name.lower())).removesuffix("loss")


def format_suggestion(value: object, valid_names: Collection[str]) -> str:
    """Return ". Did you mean 'name'?" for the valid name that the invalid `value` stands for, or ""."""
    from difflib import get_close_matches

    if not isinstance(value, str):
        return ""
    key = _normalize_name(value)
    name_by_key = {_normalize_name(name): name for name in valid_names}
    synonyms = [synonym for group in map(str.split, _SYNONYM_GROUPS) if key in group for synonym in group]
    # A known name is not a misspelling: "gelu" must not suggest "relu".
    candidates = [key, *(synonyms or get_close_matches(key, name_by_key, 1, _MIN_SIMILARITY))]
    matches = [name_by_key[candidate] for candidate in candidates if candidate in name_by_key]
    return f". Did you mean {matches[0]!r}?" if matches else ""
