"""Benchmark inputs. A generator maps ``(n_rows, n_features, n_clusters, seed)`` to ``(X, y)``."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

N_CLUSTERS = 10


def make_gaussians(n_rows, n_features, n_clusters, seed, half_width=10):
    """Generate shuffled unit Gaussians, whose centres do not depend on `n_rows`."""
    box = -half_width, half_width
    return make_blobs(n_rows, n_features, centers=n_clusters, center_box=box, random_state=seed)


def make_overlapping_gaussians(n_rows, n_features, n_clusters, seed):
    """Generate Gaussians about six standard deviations apart, with a connected kNN graph."""
    return make_gaussians(n_rows, n_features, n_clusters, seed, 3 * np.sqrt(6 / n_features))


def make_binary_rows(n_rows, n_features, _, seed):
    """Generate unlabelled rows with three ones each, so that hundreds of neighbours tie."""
    permutations = np.random.default_rng(seed).random((n_rows, n_features)).argsort(axis=1)
    return (permutations < 3).astype(float), np.zeros(n_rows, int)


def make_unit_vectors(n_rows, n_features, n_clusters, seed):
    """Generate float32 unit vectors like text embeddings. With fewer features they overlap more."""
    X, y = make_gaussians(n_rows, n_features, n_clusters, seed, half_width=1)
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y


GENERATORS = {
    "blobs": make_gaussians,
    "overlapping": make_overlapping_gaussians,
    "binary": make_binary_rows,
    "unit vectors": make_unit_vectors,
}


class Input(NamedTuple):
    """The description of an input. Its fields are saved with each result."""

    data: str  # a key of GENERATORS, or the name of a real data set
    rows: int
    features: int
    clusters: int = N_CLUSTERS

    def generate_data(self, seed=0):
        """Return ``(X, y)``."""
        return GENERATORS[self.data](self.rows, self.features, self.clusters, seed)


def read_labelled_csv(path):
    """Read a CSV file whose last column is the class."""
    table = pd.read_csv(path)
    return table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].factorize()[0]
