"""The connected parts of a graph that is given by its edges."""

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components


def components(starts: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
    """The part of each of `count` nodes."""
    graph = coo_matrix((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
