"""The first layer of a table network: piecewise-linear and categorical embeddings in one lookup table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netlet.kernels.gather import gather_rows
from netlet.kernels.table import lookup
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import Layer
from netlet.network.program import SyncMode
from netlet.network.state import Parameter, ParameterSlice, Shape, allocate_aligned
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer

MAX_EMBEDDING_WIDTH = 16  # outputs of one feature; a multiple of the SIMD width of every CPU
MAX_SIZE = 2**24  # float32 represents all integers up to this value


@dataclass(frozen=True, eq=False)
class EmbeddingLayout:
    """The entries (rows) of the embedding table, and the outputs, that belong to each feature."""

    cardinalities: Sequence[int]  # the number of categories, or 0 for a numeric feature
    sizes: Sequence[int]  # the number of categories or knots; one more entry is for missing values
    widths: Sequence[int]
    knots: Array  # (entry_count,) float32: strictly increasing within a numeric feature, and otherwise 0

    def __post_init__(self) -> None:
        for cardinality, size, width in zip(self.cardinalities, self.sizes, self.widths, strict=True):
            if check_integer("levels", cardinality, 0) not in (0, check_integer("size", size, 2)):
                raise ValueError(f"a feature with {cardinality} categories must have that size, got {size}")
            if check_integer("width", width) > MAX_EMBEDDING_WIDTH or size > MAX_SIZE:
                raise ValueError(
                    f"an embedding's width and size must be at most {MAX_EMBEDDING_WIDTH} and {MAX_SIZE}, "
                    f"got {width} and {size}"
                )
        if self.knots.shape != (sum(self.sizes) + len(self.sizes),) or self.knots.dtype != np.float32:
            raise ValueError("the knots must be float32, with one value for each embedding entry")
        if not (self.cardinalities and np.isfinite(self.knots).all()):
            raise ValueError("an embedding needs at least one feature, and finite knots")
        ends = np.cumsum(np.add(self.sizes, 1))
        has_next = np.repeat(np.equal(self.cardinalities, 0), np.add(self.sizes, 1))
        has_next[ends - 1] = has_next[ends - 2] = False
        if not (self.knots[1:] > self.knots[:-1])[has_next[:-1]].all():
            raise ValueError("the knots of a feature must be strictly increasing")

    @cached_property
    def entry_slices(self) -> list[slice]:
        """The table entries of each feature."""
        return [slice(start, start + size + 1) for start, size, *_ in self.descriptors.tolist()]

    @cached_property
    def descriptors(self) -> Array:
        """A row for each feature, with the fields that `kernels.table.lookup` defines up to the width."""
        sizes, widths = np.array(self.sizes, np.int64), np.array(self.widths, np.int64)
        is_numeric = np.equal(self.cardinalities, 0)
        return np.column_stack(
            [_compute_offsets(sizes + 1), sizes, is_numeric, _compute_offsets(widths), widths]
        )


def _compute_offsets(lengths: Array) -> Array:
    """Return the exclusive prefix sum of `lengths`."""
    return np.asarray(np.cumsum(lengths) - lengths)


def _view_as_table(program: ProgramBuilder, parameter_slice: ParameterSlice) -> Array:
    """Return a flat parameter as a matrix with `MAX_EMBEDDING_WIDTH` columns."""
    return parameter_slice.get_view(program.state.weights).reshape(-1, MAX_EMBEDDING_WIDTH)


@dataclass(frozen=True, eq=False)
class _Embedding(Layer):
    layout: EmbeddingLayout

    def append_gather(self, program: ProgramBuilder, row_indices: Array, x: Array, first_column: int) -> None:
        """Gather the input rows without the check for finite values, because NaN is a missing value."""
        program.append_call(gather_rows, row_indices, program.inputs, x, False, first_column)

    def compute_output_shape(self, shape: Shape) -> Shape:
        if shape != (len(self.layout.sizes),):
            raise ValueError(
                f"the embedding expects {len(self.layout.sizes)} features, got the shape {shape}"
            )
        return (sum(self.layout.widths),)

    def estimate_flops(self, shape: Shape) -> int:
        return 500 * shape[0]

    def _build_lookup(
        self, program: ProgramBuilder, x: TensorBuffers, table: Array, gates: Array
    ) -> tuple[Array, Array, Array]:
        """Append the lookup. Return the buffers of outputs, entries and interpolation fractions."""
        feature_count, output_count = len(self.layout.sizes), sum(self.layout.widths)
        y = program.allocate_buffer(output_count + MAX_EMBEDDING_WIDTH)[:, :output_count]
        entries, fractions = (program.allocate_buffer(program.capacity, feature_count) for _ in range(2))
        knots = self.layout.knots.astype(program.dtype, copy=False)[None]
        program.append_call(
            lookup.embed_features,
            x.value,
            self.layout.descriptors,
            knots,
            table,
            gates,
            entries,
            fractions,
            y,
        )
        return y, entries, fractions


@dataclass(frozen=True, eq=False)
class FeatureEmbedding(_Embedding):
    """The embedding for inference. Its parameter is the flattened table, (entry_count, MAX_EMBEDDING_WIDTH).

    Each feature outputs the first `width` values of an entry. A category selects the entry of its code. A
    number interpolates linearly between the entries of the adjacent knots, and is clipped to the outer knots.
    NaN, or a code that is out of range, selects the feature's last entry.
    """

    def get_parameters(self, shape: Shape) -> list[Parameter]:
        return [Parameter("table", (len(self.layout.knots) * MAX_EMBEDDING_WIDTH,), learning_rate_factor=0)]

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        gates = np.ones((1, len(self.layout.sizes)), program.dtype)
        y = self._build_lookup(program, x, _view_as_table(program, slices[0]), gates)[0]
        return TensorBuffers(y.shape[1:], y)

    def build_onnx(self, x: Tensor, shape: Shape, *weights: Array) -> Tensor:
        """Look up all features at once. `entry` is an index into the whole table."""
        (table,), layout, knots = weights, self.layout, self.layout.knots
        bounds = [(entries.start, entries.stop - 1) for entries in layout.entry_slices]
        first_entry, missing_entry = np.array(bounds, np.int64).T
        is_numeric, is_missing = np.equal(layout.cardinalities, 0), x.is_nan()
        x = x.masked_fill(is_missing, 0.0)

        entry = x.masked_fill(is_numeric, 0.0).astype(np.int64) + first_entry
        last_entry = np.where(is_numeric, missing_entry - 2, missing_entry - 1)  # starts the last interval
        search_value = x.masked_fill(~is_numeric, -np.inf)  # a category's entry is already final
        iteration_count = int((last_entry - first_entry)[is_numeric].max(initial=0)).bit_length()
        for power in reversed(range(iteration_count)):  # binary search
            probe = (entry + 2**power).op("Min", last_entry)
            entry = entry.masked_fill(search_value >= probe.gather_from(knots), probe)
        lower_knot, upper_knot = entry.gather_from(knots), (entry + 1).gather_from(knots)
        fraction = ((x - lower_knot) / (upper_knot - lower_knot)).op("Clip", 0.0, 1.0)
        fraction = fraction.masked_fill(is_missing.op("Or", ~is_numeric), 0.0)

        features = np.repeat(np.arange(len(first_entry)), layout.widths)  # of each output
        offsets = np.concatenate([np.arange(width, dtype=np.int64) for width in layout.widths])
        lower, upper = (
            (
                index.masked_fill(is_missing, missing_entry).take_columns(features) * MAX_EMBEDDING_WIDTH
                + offsets
            ).gather_from(table)
            for index in (entry, entry + 1)
        )
        y: Tensor = lower + (upper - lower) * fraction.take_columns(features)
        return y


@dataclass(frozen=True, eq=False)
class TrainableEmbedding(_Embedding):
    """The embedding for training, in which a feature's entries are gate × (base + basis @ coefficients).

    The basis couples the entries of adjacent knots, which makes the learned function smooth. The penalty
    ridge / 2 Σ coefficient² + lasso Σ |gate| shrinks the gates of weak features. A gate that is set to 0
    remains 0.
    """

    base: Array  # (entry_count, MAX_EMBEDDING_WIDTH), zero beyond a feature's width
    basis: Array  # the bases of the features that have one, stacked vertically and padded on the right
    term_counts: Array  # (feature_count,) basis functions; with 0, each entry has independent coefficients
    coefficient_rate_factor: float = 1.0
    gate_rate_factor: float = 1.0
    ridge: float = 0.0
    lasso: float = 0.0
    requires_single_pass = True

    @cached_property
    def _descriptors(self) -> Array:
        """`layout.descriptors`, followed by the basis offset, the coefficient offset and the term count."""
        entry_counts, term_counts = self.layout.descriptors[:, lookup.SIZE] + 1, self.term_counts
        basis_offsets = _compute_offsets(entry_counts * (term_counts > 0))
        coefficient_offsets = _compute_offsets(np.where(term_counts, term_counts, entry_counts))
        return np.column_stack([self.layout.descriptors, basis_offsets, coefficient_offsets, term_counts])

    def get_parameters(self, shape: Shape) -> list[Parameter]:
        row_counts = np.where(self.term_counts, self.term_counts, np.add(self.layout.sizes, 1))
        size = int(row_counts.sum()) * MAX_EMBEDDING_WIDTH
        return [
            Parameter(
                "coefficients",
                (size,),
                has_weight_decay=True,
                learning_rate_factor=self.coefficient_rate_factor,
            ),
            Parameter("gates", shape, lambda rng, shape: 1.0, learning_rate_factor=self.gate_rate_factor),
        ]

    def compute_table(self, coefficients: Array, gates: Array) -> Array:
        """Return the parameter of the `FeatureEmbedding` that has the same outputs."""
        table, coefficients = self.base.copy(), coefficients.reshape(-1, MAX_EMBEDDING_WIDTH)
        for entries, gate, descriptor in zip(self.layout.entry_slices, gates, self._descriptors, strict=True):
            *_, basis_offset, coefficient_offset, term_count = descriptor
            entry_count = entries.stop - entries.start
            update = coefficients[coefficient_offset : coefficient_offset + (term_count or entry_count)]
            if term_count:
                update = self.basis[basis_offset : basis_offset + entry_count, :term_count] @ update
            table[entries] += update
            table[entries] *= gate
        return table.ravel()

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        coefficients, gates = _view_as_table(program, slices[0]), program.get_vector_parameters(slices[1])
        descriptors, basis = self._descriptors, self.basis.astype(program.dtype, copy=False)
        base, table, grad_table = allocate_aligned((3, *self.base.shape), program.dtype)
        base[:] = self.base
        program.append_call(
            lookup.compute_table,
            descriptors,
            basis,
            coefficients,
            base,
            gates,
            table,
            sync_mode=SyncMode.BARRIER,
        )
        y, entries, fractions = self._build_lookup(program, x, table, gates)
        output_count = y.shape[1]
        grad_y = (
            program.allocate_buffer(output_count + MAX_EMBEDDING_WIDTH)[:, :output_count]
            if program.computes_gradients
            else None
        )

        @program.register_backward
        def append_backward_pass() -> None:
            program.defer_call(
                lookup.compute_table_gradient, descriptors, entries, fractions, gates, grad_y, grad_table
            )
            penalties = float(self.ridge), float(self.lasso)
            program.defer_call(
                lookup.compute_parameter_gradients,
                descriptors,
                basis,
                table,
                grad_table,
                coefficients,
                gates,
                *penalties,
            )

        return TensorBuffers(y.shape[1:], y, grad_y)
