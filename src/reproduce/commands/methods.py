"""Fit a method of `study.METHODS`. The default path does not import scikit-learn."""

from ast import literal_eval
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reproduce.commands.options import import_without_gc

if TYPE_CHECKING:
    from reproduce.cluster._auto.cluster_tendency import Structure

DEFAULT_METHOD = "AutoCluster"
_ALL_ROWS = slice(None)

#: The value of -k: a number of clusters, the bounds of an estimate, or None for any estimate.
type ClusterCount = int | range | None


class Clustering(NamedTuple):
    """A method's labels, from 0, and the evidence for the cluster count if it was estimated."""

    method: str
    labels: np.ndarray
    count_scores: dict[int, float]
    structure: Structure | None
    model: Any
    predict: Callable[[np.ndarray], np.ndarray] | None = None  # labels new rows


def fit_default(
    X: np.ndarray, n_clusters: ClusterCount, seed: int, fit_rows: np.ndarray | slice = _ALL_ROWS
) -> Clustering:
    """Fit `AutoCluster` to ``X[fit_rows]`` without importing scikit-learn, and label `X`."""
    # Deferred, so that the memory of numba and SciPy does not add to the peak of reading a table.
    fit = import_without_gc("reproduce.cluster._auto.fitting").fit_auto_cluster
    from reproduce.cluster._validation import check_values

    points = check_values(np.ascontiguousarray(X[fit_rows]))
    labels, sample, projection = fit(points, seed=seed, **_to_parameters(n_clusters))

    def predict(new_rows: np.ndarray) -> np.ndarray:
        return sample.vote.label_rows(new_rows, projection)[0]

    labels = _restore_rows(labels, fit_rows, len(X))
    return Clustering(DEFAULT_METHOD, labels, sample.count_scores, sample.structure, None, predict)


def _to_parameters(count: ClusterCount) -> dict[str, Any]:
    """Return the parameters of `AutoCluster` that correspond to `count`."""
    if isinstance(count, range):
        return {"n_clusters": None, "min_clusters": count[0], "max_clusters": count[-1]}
    return {"n_clusters": count}


def build_estimator(method: str, seed: int, assignments: Sequence[str] = ()) -> tuple[str, Any]:
    """Return the registered name and the estimator of `method`, with "name=value" `assignments`."""
    from sklearn.base import clone

    from reproduce.study.methods import METHODS, find_method_name

    name = find_method_name(method)
    model = clone(METHODS[name].estimator)
    parameters = model.get_params()
    if "random_state" in parameters:
        model.set_params(random_state=seed)
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        if key not in parameters or not value:
            raise ValueError(f"--set takes NAME=VALUE, and {name} has {', '.join(parameters)}")
        with suppress(ValueError, SyntaxError):
            value = literal_eval(value)
        model.set_params(**{key: value})
    return name, model


def fit_method(
    name: str,
    model: Any,
    X: np.ndarray,
    n_clusters: ClusterCount,
    seed: int,
    fit_rows: np.ndarray | slice = _ALL_ROWS,
) -> Clustering:
    """Fit `model`. If it needs a count and `n_clusters` is no integer, `AutoCluster` chooses."""
    from reproduce.cluster._validation import TooLargeError
    from reproduce.study.methods import METHODS
    from reproduce.study.runner import assign_noise_to_nearest_cluster, set_n_clusters

    if name == DEFAULT_METHOD:
        model.set_params(**_to_parameters(n_clusters)).fit(X[fit_rows])
        labels = _restore_rows(model.labels_, fit_rows, len(X))
        structure = model.structure_ if model.n_clusters is None else None
        return Clustering(name, labels, model.count_scores_, structure, model, model.predict)
    method, count_scores, structure = METHODS[name], {}, None
    if method.max_rows and len(X) > method.max_rows:
        raise TooLargeError(f"{name} takes at most {method.max_rows:,} rows; use {DEFAULT_METHOD}")
    if n_clusters is not None and not method.takes_n_clusters:
        raise ValueError(f"{name} determines the number of clusters itself; omit -k")
    if method.takes_n_clusters:
        if not isinstance(n_clusters, int):
            estimate = fit_default(X, n_clusters, seed, fit_rows)
            n_clusters = int(estimate.labels.max()) + 1
            count_scores, structure = estimate.count_scores, estimate.structure
        set_n_clusters(model, n_clusters)
    model_labels = assign_noise_to_nearest_cluster(X, model.fit_predict(X))
    levels, labels = np.unique(model_labels, return_inverse=True)

    def predict(new_rows: np.ndarray) -> np.ndarray:
        predicted = np.full(len(new_rows), -1)
        if hasattr(model, "predict"):
            raw = model.predict(new_rows)
            predicted = np.where(np.isin(raw, levels), levels.searchsorted(raw), -1)
        # A row without a label takes that of the nearest fitted row.
        if len(rows := np.flatnonzero(predicted < 0)):
            points, known = np.vstack([X, new_rows[rows]]), np.r_[labels, predicted[rows]]
            predicted[rows] = assign_noise_to_nearest_cluster(points, known)[len(X) :]
        return predicted

    return Clustering(name, labels, count_scores, structure, model, predict)


def _restore_rows(labels: np.ndarray, fit_rows: np.ndarray | slice, row_count: int) -> np.ndarray:
    """Convert the labels of ``X[fit_rows]`` to those of X. Copies of a row share a label."""
    restored = np.empty(row_count, labels.dtype)
    restored[fit_rows] = labels
    return restored
