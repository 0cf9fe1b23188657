"""The block Gibbs sampler of an RBM, which appends its kernel calls to a program."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from netlet.kernels.compiler import Kernel
from netlet.kernels.energy import gather, partitioning, sampling, sparse_gemm, tempering
from netlet.models.energy.program import EnergyProgram
from netlet.network.program import SyncMode
from netlet.utils.typing import Array


def stack_layer_parameters(bias: Array, base_logit: Array | float, precision: Array | float = 1.0) -> Array:
    """Return a (4, units) array of the rows BIAS, BASE_LOGIT, PRECISION and CURVATURE, which is zero."""
    return np.array(np.broadcast_arrays(bias, base_logit, precision, 0.0), float)


class NaturalParameters(NamedTuple):
    """An RBM in the form that `kernels.energy.sampling` takes."""

    weights: Array  # (visible, hidden)
    visible: Array  # from `stack_layer_parameters`
    hidden: Array  # from `stack_layer_parameters`
    visible_sampler: Kernel


class GibbsChains:
    """For each row of the program's batch, one chain at each β of a temperature ladder that starts at 1.

    A chain's state between steps is `h`. `model_rows` selects the chains with β = 1. Threads divide the rows,
    or, with one temperature, `partition_count` ranges of the visible units (`kernels.energy.partitioning`).
    """

    def __init__(
        self, program: EnergyProgram, rbm: NaturalParameters, ladder: Array, partition_count: int = 1
    ) -> None:
        self.program, self._visible_sampler = program, rbm.visible_sampler
        self.temperature_count = len(ladder)
        self.weights, self.visible, self.hidden, self.ladder = map(
            program.copy_to_buffer, (rbm.weights, rbm.visible, rbm.hidden, ladder)
        )
        visible_count, hidden_count = rbm.weights.shape
        chain_count = program.capacity * self.temperature_count
        self._scratch = program.reserve_scratch(sparse_gemm.MASK_BITS * sparse_gemm.TILE_WIDTH)
        block_count = -(-visible_count // partitioning.PARTITION_ALIGNMENT)
        boundaries = (
            min(-(-block_count * k // partition_count) * partitioning.PARTITION_ALIGNMENT, visible_count)
            for k in range(partition_count + 1)
        )
        self.partitions = [slice(start, stop) for start, stop in pairwise(boundaries)]
        # Separate buffers, or one thread's hardware prefetches would read another's cache lines.
        self.v_partitions = [
            program.allocate_buffer(units.stop - units.start, chain_count) for units in self.partitions
        ]
        self.v = self.v_partitions[0]  # all visible units, if there is one partition
        self.h, self.hidden_logits, self.hidden_probabilities = (
            program.allocate_buffer(hidden_count, chain_count) for _ in range(3)
        )
        self.betas = program.copy_to_buffer(np.tile(ladder, program.capacity))
        self.log_ratios = program.allocate_buffer(chain_count, 2)
        self.log_weights = np.zeros((1, chain_count))
        self.model_rows = slice(None, None, self.temperature_count)
        self._stream_ids = count()  # each sampling call has its own stream of random numbers

    def iter_partitions(self) -> Iterator[tuple[int, slice, Callable[..., None]]]:
        """Yield each partition's index and visible units, and a function that appends a call on it."""
        is_partitioned = len(self.partitions) > 1
        append_call = partial(
            self.program.append_call, sync_mode=SyncMode.DISJOINT if is_partitioned else SyncMode.ROW_LOCAL
        )
        for k, units in enumerate(self.partitions):
            if is_partitioned:
                append_call(partitioning.select_partition, k, len(self.partitions))
            yield k, units, append_call

    def begin_hidden_logits(self, v_partitions: Sequence[Array], z: Array) -> Callable[[], None]:
        """Append each partition's term of z = v W + c, and return a function that appends their sum."""
        program, n = self.program, len(z)
        if len(v_partitions) == 1:
            program.append_call(sparse_gemm.apply_affine, v_partitions[0], self.weights, self.hidden, z)
            return lambda: None
        terms, zero_bias = (
            program.allocate_buffer(z.shape[1], len(v_partitions) * n),
            program.allocate_buffer(z.shape[1], 1),
        )
        for k, units, append_call in self.iter_partitions():
            append_call(
                sparse_gemm.apply_affine,
                v_partitions[k],
                self.weights[units],
                zero_bias,
                terms[k * n : (k + 1) * n],
            )
        return partial(program.append_call, partitioning.sum_partitions, terms, self.hidden, z)

    def sample_visible(self, means: Array | None = None, observed: Array | None = None) -> None:
        """Append sampling of v given h. With one partition, store `means`, and clamp v to `observed`."""
        for k, units, append_call in self.iter_partitions():
            v, layer = self.v_partitions[k], self.visible[:, units]
            append_call(
                sparse_gemm.apply_transposed_affine, self.h, self.weights[units], layer, v, self._scratch
            )
            mean_buffer = v if means is None else means
            append_call(self._visible_sampler, v, layer, self.betas, mean_buffer, v, next(self._stream_ids))
        if observed is not None:
            self.program.append_call(gather.clamp_observed, observed, self.v)

    def sample_hidden(self, v_partitions: Sequence[Array] = (), probabilities: Array | None = None) -> None:
        """Append sampling of h given `v_partitions`, which default to the chains' visible states."""
        finish_logits = self.begin_hidden_logits(v_partitions or self.v_partitions, self.hidden_logits)
        finish_logits()
        if probabilities is None:
            probabilities = self.hidden_probabilities
        arguments = self.hidden_logits, self.hidden, self.betas, probabilities, self.h
        self.program.append_call(sampling.sample_bernoulli, *arguments, next(self._stream_ids))

    def compute_log_ratios(self) -> None:
        """Append the computation of `log_ratios`, which annealing and replica exchange read."""
        self.program.append_call(
            tempering.compute_log_ratios,
            self.v,
            self.visible,
            self.h,
            self.hidden_logits,
            self.hidden,
            self.log_ratios,
        )

    def anneal(self) -> None:
        """Append a call that sets β to the ladder times the step's rate, and updates `log_weights`."""
        self.program.append_call(
            tempering.anneal_chains, self.ladder, self.betas, self.log_ratios, self.log_weights
        )

    def exchange_replicas(self, exchange_index: int = 0, exchange_count: int = 1) -> None:
        """Append a swap between adjacent temperatures. A pass has `exchange_count` of them."""
        if self.temperature_count > 1:
            self.compute_log_ratios()
            self.program.append_call(
                tempering.exchange_replicas,
                self.betas,
                self.log_ratios,
                self.h,
                exchange_index,
                exchange_count,
            )

    def append_gibbs_step(self, means: Array | None = None, observed: Array | None = None) -> None:
        """Append sampling of v and then of h, and a replica exchange."""
        self.sample_visible(means, observed)
        self.sample_hidden()
        self.exchange_replicas()
