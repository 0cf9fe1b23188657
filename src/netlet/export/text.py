"""Build the ONNX nodes that map text columns to category codes, as `CategoricalEncoder.find_code` does."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper

from netlet.data.encoding.categorical import CategoricalEncoder
from netlet.data.encoding.category_normalization import (
    collapse_whitespace,
    list_equivalent_spellings,
    parse_number,
)
from netlet.data.encoding.hashing import HashedCategories
from netlet.data.reading import TEXT_NULL_LITERALS
from netlet.data.reading.inference.literals import WHITESPACE
from netlet.export.graph import ML_DOMAIN
from netlet.utils.onnx_tensor import Tensor, concatenate_columns

_CASE_CONVERSIONS: list[Callable[[str], str]] = [str, str.lower, str.upper, str.title]
_OTHER_SPACES = WHITESPACE.replace(" ", "")
_NO_MATCH = -1.0


def encode_text_columns(columns: Sequence[CategoricalEncoder], inputs: Sequence[Tensor]) -> Iterator[Tensor]:
    """Yield the (rows, 1) codes of each of `columns`, as doubles, from its string input."""
    collapsed = _collapse_whitespace(concatenate_columns(inputs))
    for index, (column, raw_text) in enumerate(zip(columns, inputs, strict=True)):
        text = collapsed.take_columns([index])
        codes = {spelling: column.find_code(spelling) for spelling in _list_spellings(column)}
        result = _look_up_codes(text, codes, _NO_MATCH if column.hashed else math.nan)
        if column.hashed:
            hashed_codes = _look_up_hashed_codes(text, column.hashed) + float(len(column.categories))
            result = result.masked_fill(result.equals(_NO_MATCH), hashed_codes)
        # The values of a categorical type may differ only in whitespace.
        exact_spellings = {
            spelling: code
            for spelling, code in column.spellings.items()
            if spelling != collapse_whitespace(spelling)
        }
        if exact_spellings:
            exact_codes = _look_up_codes(raw_text, exact_spellings, _NO_MATCH)
            result = result.masked_fill(exact_codes >= 0.0, exact_codes)
        yield result.astype(float)


def _list_spellings(column: CategoricalEncoder) -> Iterator[str]:
    """Yield the variants of each category, because ONNX has no Unicode normalization or case folding."""
    for text in column.spellings:
        for convert_case in _CASE_CONVERSIONS:
            yield from list_equivalent_spellings(convert_case(text))
        if (number := parse_number(text)) is not None:
            yield from list_equivalent_spellings(str(float(number)))
    yield from sorted(TEXT_NULL_LITERALS)


def _look_up_codes(keys: Tensor, codes: Mapping[Any, float], default: float) -> Tensor:
    """Return `codes.get(key, default)` for each of the string or int64 `keys`, as float32."""
    attributes: dict[str, Any] = {
        "keys_int64s" if keys.dtype == np.int64 else "keys_strings": list(codes),
        "values_floats": list(map(float, codes.values())),
        "default_float": float(default),
    }
    return keys.op("LabelEncoder", output_dtype=np.float32, domain=ML_DOMAIN, **attributes)


def _look_up_hashed_codes(text: Tensor, hashed: HashedCategories) -> Tensor:
    """Return `hashed.find_code` of each value, or NaN. Each regular expression extracts one bit."""
    bits = []
    for position in hashed.positions:
        for bit in range(hashed.weights.shape[1]):
            zero_bit_characters = "".join(
                character for character, index in hashed.character_indices.items() if not index >> bit & 1
            )
            one_bit_class = f"[^{_escape_characters(zero_bit_characters)}]" if zero_bit_characters else "."
            if position >= 0:
                pattern = f".{{{position}}}{one_bit_class}.*"
            else:
                pattern = f".*{one_bit_class}.{{{~position}}}"
            bits.append(text.op("RegexFullMatch", output_dtype=bool, pattern=f"(?s){pattern}"))
    weighted_sum = concatenate_columns(bits).astype(np.int64).op("MatMul", hashed.weights.reshape(-1, 1))
    hashes = weighted_sum.op("Mod", np.int64(hashed.modulus))
    return _look_up_codes(hashes, dict(zip(hashed.hashes, hashed.codes, strict=True)), math.nan)


def _escape_characters(characters: str) -> str:
    """Escape `characters` for a character class in RE2 syntax."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in characters)


def _collapse_whitespace(texts: Tensor) -> Tensor:
    """Apply `collapse_whitespace` to each string. If no string changes, this costs one match per string."""
    pattern = f"(?s) .*|.* |.*(  |[{_escape_characters(_OTHER_SPACES)}]).*"
    needs_collapsing = texts.op("RegexFullMatch", output_dtype=bool, pattern=pattern).astype(np.int64)
    condition = needs_collapsing.op("ReduceSum", keepdims=0) > np.int64(0)

    def qualify_name(name: str) -> str:
        return f"{texts.name}/{name}"

    nodes = [
        helper.make_node(
            "Unique",
            [texts.name],
            [qualify_name("0"), qualify_name("first"), qualify_name("inverse")],
            sorted=0,
        ),
        helper.make_node("Constant", [], [qualify_name("empty")], value_string=""),
        helper.make_node("Constant", [], [qualify_name("space")], value_string=" "),
        helper.make_node(
            "Constant", [], [qualify_name("true")], value=helper.make_tensor("", TensorProto.BOOL, [], [1])
        ),
        helper.make_node("Shape", [qualify_name("0")], [qualify_name("count")]),
        helper.make_node("Expand", [qualify_name("empty"), qualify_name("count")], [qualify_name("initial")]),
    ]
    for step, delimiter in enumerate(_OTHER_SPACES + " "):
        nodes += _build_split_and_join(qualify_name, step, delimiter)
    nodes += [
        helper.make_node("Gather", [nodes[-1].output[0], qualify_name("inverse")], [qualify_name("flat")]),
        helper.make_node("Shape", [texts.name], [qualify_name("shape")]),
        helper.make_node(
            "Reshape", [qualify_name("flat"), qualify_name("shape")], [qualify_name("collapsed")]
        ),
    ]
    branches = {
        "then_branch": _build_branch(nodes),
        "else_branch": _build_branch(
            [helper.make_node("Identity", [texts.name], [qualify_name("unchanged")])]
        ),
    }
    return texts.graph.add_node("If", [condition], texts.dtype, branches)


def _build_branch(nodes: list[NodeProto]) -> GraphProto:
    """Return a branch of an `If` node, whose output is that of the last of `nodes`."""
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.STRING, None)
    return helper.make_graph(nodes, output.name, [], [output])


def _build_split_and_join(qualify_name: Callable[[str], str], step: int, delimiter: str) -> list[NodeProto]:
    """Return the nodes for `" ".join(filter(None, text.split(delimiter)))`.

    Their input is the tensor named `step`, and their output the tensor named `step + 1`.
    """

    def build_node(operator: str, inputs: str, outputs: str, **attributes: Any) -> NodeProto:
        return helper.make_node(operator, resolve_names(inputs), resolve_names(outputs), **attributes)

    def resolve_names(names: str) -> list[str]:
        """Qualify the space-separated `names`. A name that starts with a dot is local to this step."""
        return [qualify_name(f"{step}{name}" if name.startswith(".") else name) for name in names.split()]

    def declare_value(name: str, element_type: int, shape: list[None]) -> Any:
        return helper.make_tensor_value_info(resolve_names(name)[0], element_type, shape)

    body = helper.make_graph(
        [
            build_node("Gather", ".tokens .index", ".token", axis=1),
            build_node("Equal", ".token empty", ".no_token"),
            build_node("Equal", ".prefix empty", ".no_prefix"),
            build_node("Or", ".no_token .no_prefix", ".no_separator"),
            build_node("StringConcat", ".prefix space", ".spaced"),
            build_node("Where", ".no_separator .prefix .spaced", ".separated"),
            build_node("StringConcat", ".separated .token", ".joined"),
            build_node("Identity", ".running", ".continuing"),
        ],
        qualify_name(f"{step}.join"),
        [
            declare_value(".index", TensorProto.INT64, []),
            declare_value(".running", TensorProto.BOOL, []),
            declare_value(".prefix", TensorProto.STRING, [None]),
        ],
        [
            declare_value(".continuing", TensorProto.BOOL, []),
            declare_value(".joined", TensorProto.STRING, [None]),
        ],
    )
    return [
        build_node("StringSplit", f"{step}", ".tokens .counts", delimiter=delimiter),
        build_node("ReduceMax", ".counts", ".width", keepdims=0),
        build_node("Loop", ".width true initial", f"{step + 1}", body=body),
    ]
