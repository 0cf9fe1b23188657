"""Append the update of the weight matrices by SOAP or Muon to a program."""

import numpy as np

from netlet.kernels.preconditioning import muon, soap
from netlet.kernels.preconditioning.blocks import SCRATCH_MATRIX_COUNT, compute_row_stride
from netlet.network.preconditioners import Block, MatrixRule
from netlet.network.program import PackedMatrix, Program, SyncMode
from netlet.network.state import NetworkState


def estimate_block_flops(rule: MatrixRule, block: Block) -> int:
    """Estimate the operations of one step of `rule` on `block`."""
    short_side, long_side = sorted((block.row_count, block.column_count))
    if rule.name == "muon":
        return 10 * short_side**2 * (2 * long_side + short_side)
    refresh_flops = 20 * (short_side**3 + long_side**3)
    return 6 * short_side * long_side * (short_side + long_side) + refresh_flops // rule.refresh_period


def append_matrix_updates(program: Program, state: NetworkState, rule: MatrixRule) -> None:
    """Append one call per block. One task updates a block, so the thread count does not affect the result."""
    task_flops = [0] * program.thread_count
    for block in sorted(state.matrix_blocks, key=lambda block: -estimate_block_flops(rule, block)):
        owner = task_flops.index(min(task_flops))
        task_flops[owner] += estimate_block_flops(rule, block)
        parameter_slice = state.parameter_slices[block.parameter_index]
        parameter, size = parameter_slice.parameter, max(block.row_count, block.column_count)
        settings = parameter.learning_rate_factor, parameter.has_weight_decay, rule.decay, rule.refresh_period
        program.append_call(
            soap.update_block if rule.name == "soap" else muon.update_block,
            PackedMatrix(
                parameter_slice.get_view(state.weights),
                parameter_slice.row_count,
                parameter_slice.column_count,
                parameter_slice.panel_width,
            ),
            np.array([[*block[1:], owner]], np.int64),
            np.array([settings], np.float64),
            program.reserve_scratch(SCRATCH_MATRIX_COUNT * size * compute_row_stride(size)),
            *(state.soap_factors.get_factors(block) if rule.name == "soap" else ()),
            sync_mode=SyncMode.DISJOINT,
        )
