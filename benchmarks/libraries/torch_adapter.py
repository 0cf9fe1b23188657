"""Dense training in PyTorch: an eager loop over preloaded tensors, a fused optimizer and no `DataLoader`."""

from functools import partial

import torch
from torch.nn import functional

from benchmarks.libraries import Fit
from benchmarks.timing import THREAD_COUNTS
from benchmarks.workloads import Task, Weights, split_into_layers


def make_variants(task: Task) -> list[Fit]:
    X, T = torch.from_numpy(task.X), torch.from_numpy(task.T)
    return [partial(_fit, task, X, T, thread_count) for thread_count in THREAD_COUNTS]


def _fit(task: Task, X: torch.Tensor, T: torch.Tensor, thread_count: int, epochs: int) -> Weights:
    workload = task.workload
    torch.set_num_threads(thread_count)
    torch.manual_seed(0)
    weights = [torch.tensor(array, requires_grad=True) for array in task.weights]
    *hidden, (W_out, b_out) = split_into_layers(weights)
    optimizer = (torch.optim.SGD if workload.is_online else torch.optim.Adam)(
        weights, workload.learning_rate, fused=True
    )
    activate = torch.sigmoid_ if workload.is_online else torch.relu_
    torch.set_flush_denormal(True)
    for _ in range(epochs):
        for row_indices in torch.randperm(len(X)).split(workload.batch_size):
            x = X.index_select(0, row_indices)
            t = T.index_select(0, row_indices)
            for W, b in hidden:
                x = activate(torch.addmm(b, x, W))
            z = torch.addmm(b_out, x, W_out)
            if workload.is_online:
                loss = 0.5 * functional.mse_loss(activate(z), t, reduction="sum")
            elif workload.is_regression:
                loss = 0.5 * functional.mse_loss(z, t)
            else:
                loss = functional.cross_entropy(z, t)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    torch.set_flush_denormal(False)  # the flag is per thread, so it would affect the other libraries
    return [array.detach().numpy() for array in weights]
