"""The forward pass of a convolution with fused max pooling, one image at a time. See `layout` for terms."""

from __future__ import annotations

from netlet.kernels.activations import IDENTITY, apply_activation
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.conv.implicit_gemm import implicit_matmul
from netlet.kernels.conv.layout import copy_runs, get_image_runs, get_staging_runs, view_layout
from netlet.kernels.conv.pooling import max_pool_windows
from netlet.kernels.matrix import Int64Matrix, Matrix, PanelMatrix


@kernel
def convolve(
    context: KernelContext,
    packed_layout: Int64Matrix,
    x: Matrix,
    w: PanelMatrix,
    b: Matrix,
    y: Matrix,
    derivative: Matrix,
    argmax: Matrix,
    workspace: Matrix,
) -> None:
    """Compute y = f(max_pool(conv(x, w) + b)), the derivative of f, and each window's `argmax`.

    With pooling, f must be non-decreasing, so it is applied after the pooling, to fewer values. Each task's
    row of `workspace` holds a staging buffer, followed by the sums of a block of pixels.
    """
    layout = view_layout(packed_layout)
    staging = workspace[context.rank :, :]
    window_area, pixel_offsets, filter_count = layout.window_area, layout.pixel_offsets, layout.filter_count
    window_count = pixel_offsets.column_count // window_area
    for i in range(context.row_start, context.row_stop):
        copy_runs(get_image_runs(layout, x, i), get_staging_runs(layout, staging))
        outputs = y[i:, :].view_unpadded(window_count, filter_count)
        image_argmax = argmax[i:, :].view_unpadded(window_count, filter_count)
        for block_start in range(0, pixel_offsets.column_count, layout.pixel_block_size):
            block = pixel_offsets[:, block_start : block_start + layout.pixel_block_size]
            if window_area > 1:
                sums = staging[:, layout.staging_size :].view_padded(0, block.column_count, filter_count)
            else:
                sums = outputs[block_start:, :]
            # The last panel is computed first, because its vectors may extend into the next pixel.
            for j in range((filter_count - 1) // w.panel_width * w.panel_width, -1, -w.panel_width):
                panel = w.get_panel(j, filter_count)
                implicit_matmul(
                    staging,
                    block,
                    layout.tap_offsets,
                    panel,
                    b[:, j:].broadcast_row(),
                    sums[:, j : j + panel.column_count],
                )
            if window_area > 1:
                start, stop = block_start // window_area, (block_start + block.column_count) // window_area
                max_pool_windows(
                    sums,
                    layout.sum_window_offsets,
                    layout.sum_member_offsets,
                    outputs[start:stop, :],
                    image_argmax[start:stop, :],
                )
        if layout.activation_code != IDENTITY:
            apply_activation(y[i : i + 1, :], derivative[i : i + 1, :], layout.activation_code)
