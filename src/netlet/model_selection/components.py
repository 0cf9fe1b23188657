"""Connected components of rows. SciPy's `csgraph` is too slow to import for `netlet train`."""

import numpy as np

from netlet.utils.typing import IndexArray


def join_components(roots: IndexArray, left: IndexArray, right: IndexArray) -> IndexArray:
    """Return each row's root, the lowest index in its component, after adding the edges `left`-`right`.

    `roots` is an earlier result, or `np.arange(row_count)`.
    """
    roots = roots.copy()
    while len(pending := np.flatnonzero(roots[left] != roots[right])):
        left, right = roots[left[pending]], roots[right[pending]]
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(grandparents := roots[roots], roots):
            roots = grandparents
    return roots


def find_roots(labels: IndexArray) -> IndexArray:
    """Return the first row of each row's group, from `labels` that count from 0."""
    return np.asarray(np.unique(labels, return_index=True)[1][labels])
