"""Detection of images that repeat another image, exactly or up to noise."""

import numpy as np

from netlet.model_selection.components import find_roots, join_components
from netlet.model_selection.duplicates import find_duplicates
from netlet.model_selection.near_duplicates import find_near_duplicates
from netlet.model_selection.neighbors import split_into_blocks
from netlet.utils.typing import Array

PROJECTION_COUNT = 12  # random projections preserve the distances between images


def find_duplicate_images(images: Array, y: Array, seed: int) -> Array:
    """Return the index of each image's first duplicate, which may be the image itself."""
    pixel_count, rows = images[0].size, np.arange(len(images))
    directions = np.random.default_rng(seed).standard_normal((PROJECTION_COUNT, pixel_count), np.float32)
    X = np.empty((len(images), PROJECTION_COUNT), np.float32)
    for block in split_into_blocks(len(images), pixel_count):
        X[block] = np.einsum(
            "ij,kj->ik", images[block].reshape(-1, pixel_count).astype(np.float32), directions
        )
    X -= X.mean(axis=0)
    duplicate_groups = find_duplicates(X, y, seed)
    roots = rows if duplicate_groups is None else find_roots(duplicate_groups)
    no_features = np.full(PROJECTION_COUNT, False)
    near_duplicates = find_near_duplicates(
        X, y, is_categorical=no_features, is_sequence=no_features, seed=seed
    )
    return roots if near_duplicates is None else join_components(roots, rows, near_duplicates.roots)
