"""Write api.md from the parameter declarations, signatures and docstrings."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import netlet
from netlet.network.layers.base import Layer
from netlet.utils.config_fields import PARAMETERS_HEADING, get_declaration, get_parameters

PAGE = Path(__file__).parent / "reference" / "api.md"
INTRODUCTION = """# API

Every public name, with its signature and its defaults. All of them import from `netlet`, and `help()` gives
the same text with the types. `python docs/api.py` writes this page from the code.

Estimators also have what scikit-learn gives them, such as `get_params`, `score` and `fit_transform`.
"""
# The guide and the module name prefixes of each section. A name is listed in the first section that matches.
SECTIONS = {
    "Tables": ("../guides/tables.md", ("estimators.tabular",)),
    "Multilayer perceptrons": ("../guides/scikit-learn.md", ("estimators.mlp",)),
    "The perceptron": ("../guides/perceptron.md", ("estimators.perceptron",)),
    "Images": ("../guides/convolutions.md", ("estimators.convolutional",)),
    "Autoencoders": ("../guides/autoencoders.md", ("estimators.autoencoder",)),
    "Energy models": (
        "../guides/energy-models.md",
        ("estimators.energy",),
    ),
    "The engine": ("../guides/network.md", ("network",)),
    "Reading data": ("reading.md", ("data",)),
    "Loading and exporting": ("../guides/deployment.md", ("store", "export")),
    "Plots": ("../guides/plots.md", ("plot",)),
    "Errors": ("../guides/network.md#errors", ("errors",)),
    "Other": ("../../README.md#manual", ("",)),
}
# Methods that only other parts of the package call.
INTERNAL = {
    "get_state",
    "from_state",
    "build_dataset",
    "kernel_parameters",
    "compute_learning_rates",
    "matrix_rule",
    "initialize_state",
}
MIN_SHARED_ROW_COUNT = 4  # a table with this many rows in common with an earlier one links to it instead

type Row = tuple[str, str]  # a name, and its row of a Markdown table


def get_public_objects() -> dict[str, Any]:
    """Return every public class and function by name."""
    objects = {name: getattr(netlet, name) for name in netlet.__all__}
    return objects | {f"plot.{name}": getattr(netlet.plot, name) for name in netlet.plot.__all__}


def format_signature(name: str, function: Any) -> str:
    """Return the signature of `function`, without `self` and without annotations."""
    signature, empty = inspect.signature(function), inspect.Parameter.empty
    parameters = [p.replace(annotation=empty) for p in signature.parameters.values() if p.name != "self"]
    text = str(signature.replace(parameters=parameters, return_annotation=empty))
    text = text.replace(repr(netlet.Adam()), "Adam()")
    return name + re.sub(r"<(?:bound method|function) ([\w.]+) [^()]*?(\(\w+\)>)?>", r"\1", text)


def format_cell(text: str) -> str:
    """Return `text` on one line, escaped for a Markdown table."""
    return " ".join(text.split()).replace("|", r"\|")


def format_docstring(text: str) -> str:
    """Return a docstring as Markdown, in which each line of the form `name: text` is a list item."""
    return re.sub(r"^(?=\w+(, \w+)*: )", "- ", text, flags=re.MULTILINE)


def format_member_rows(cls: type) -> Iterator[Row]:
    """Yield a row for each public method and property that netlet defines for `cls`."""
    names = {name for base in cls.__mro__ if base.__module__.startswith("netlet") for name in vars(base)}
    for name in sorted(names - INTERNAL, key=lambda name: (name != "fit", name)):
        member = getattr(cls, name)
        if name.startswith(("_", "set_")) and name != "set_weights":
            continue
        if isinstance(member, property) or inspect.isfunction(member):
            label = name if isinstance(member, property) else format_signature(name, member)
            yield name, f"| `{label}` | {format_cell(inspect.getdoc(member) or '')} |"


def format_parameter_rows(cls: type) -> Iterator[Row]:
    """Yield a row for each declared parameter of `cls`."""
    for parameter in get_parameters(cls):
        constraint, description, _ = get_declaration(parameter)
        text = f"{description} Must be {constraint.expected}." if constraint else description
        yield parameter.name, f"| `{parameter.name}={parameter.default!r}` | {format_cell(text)} |"


def format_table(header: str, rows: list[Row], name: str, shown_rows: dict[str, set[str]]) -> Iterator[str]:
    """Yield the table of the class `name`, and a link for the rows that an earlier class has too.

    `shown_rows` holds the rows already written for each class, and is updated.
    """
    row_texts = {text for _, text in rows}
    most_similar = max(shown_rows, key=lambda other: len(shown_rows[other] & row_texts), default="")
    shared = shown_rows.get(most_similar, set()) & row_texts
    if len(shared) < MIN_SHARED_ROW_COUNT:
        shared = set()
    shown_rows.setdefault(name, set()).update(row_texts - shared)
    if row_texts - shared:
        yield "\n".join([f"| {header} | |", "|---|---|", *(text for _, text in rows if text not in shared)])
    if labels := [label for label, text in rows if text in shared]:
        yield f"{header}s as in [`{most_similar}`](#{most_similar.lower()}): `{'`, `'.join(labels)}`."


def format_entry(name: str, value: Any, shown_rows: dict[str, set[str]]) -> Iterator[str]:
    """Yield the Markdown blocks of one public class or function."""
    yield f"### {name}"
    docstring = (inspect.getdoc(value) or "").partition(PARAMETERS_HEADING)[0]
    is_class = inspect.isclass(value)
    if is_class and issubclass(value, Exception):
        bases = "` and `".join(base.__name__ for base in value.__bases__)
        yield f"{docstring} It is a subclass of `{bases}`."
        return
    if is_class and (parameters := get_parameters(value)):
        yield from (" ".join(paragraph.split()) for paragraph in docstring.split("\n\n"))
        positional = "`, `".join(parameter.name for parameter in parameters if not parameter.kw_only)
        yield f"Positional parameters: `{positional}`." if positional else "All parameters are keyword-only."
        yield from format_table("Parameter", [*format_parameter_rows(value)], name, shown_rows)
    else:
        yield f"`{format_signature(name, value)}`"
        yield format_docstring(docstring)
    if is_class and not issubclass(value, Layer):
        yield from format_table("Member", [*format_member_rows(value)], name, shown_rows)


def format_page() -> str:
    """Return the text of api.md."""
    remaining, contents, body = get_public_objects(), ["| Section | Names |", "|---|---|"], []
    for title, (guide, module_prefixes) in SECTIONS.items():
        names = [
            name
            for name, value in remaining.items()
            if value.__module__.removeprefix("netlet.").startswith(module_prefixes)
        ]
        if names:
            links = (f"[`{name}`](#{name.lower().replace('.', '')})" for name in names)
            contents.append(f"| {title} | {', '.join(links)} |")
            body += f"## {title}", f"See [the guide]({guide})."
            shown_rows: dict[str, set[str]] = {}
            body += (block for name in names for block in format_entry(name, remaining.pop(name), shown_rows))
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), "utf-8", newline="\n")
