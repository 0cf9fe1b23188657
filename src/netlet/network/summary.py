"""The table of a network's layers, output shapes and parameter counts."""

import math

from netlet.network.architecture import NetworkArchitecture


class _DisplayString(str):
    """A string that an interactive prompt or a notebook displays without quotes or escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def build_layer_table(architecture: NetworkArchitecture) -> list[tuple[str, ...]]:
    """Return the rows of the table: the header, the input, each layer, and the total."""
    parameter_counts = [
        sum(math.prod(parameter.shape) for parameter in layer.get_parameters(input_shape))
        for layer, input_shape in zip(architecture.layers, architecture.shapes, strict=False)
    ]
    names = [f"{type(layer).__name__} {getattr(layer, 'activation', '')}" for layer in architecture.layers]
    shapes = [" × ".join(map(str, shape)) for shape in architecture.shapes]
    columns = (
        ["Layer", "Input", *names, "Total"],
        ["Output", *shapes, ""],
        ["Parameters", "", *(f"{count:,}" for count in (*parameter_counts, sum(parameter_counts)))],
    )
    return list(zip(*columns, strict=True))


def format_summary(architecture: NetworkArchitecture) -> str:
    """Return the layer table as text with aligned columns."""
    rows = build_layer_table(architecture)
    name_width, shape_width, count_width = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        f"{name:<{name_width}}  {shape:>{shape_width}}  {count:>{count_width}}".rstrip()
        for name, shape, count in rows
    ]
    return _DisplayString("\n".join(lines))
