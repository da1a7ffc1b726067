"""Parsing of the notebook parameters that all chapters share, and seed derivation."""

import pkgutil
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reproduce import datasets
from reproduce.study.runner import seed_for
from reproduce.tabular.scaling import rescale_columns


def load_sets(
    chosen: str | Sequence[str] | None, default: Sequence[str], seed: int
) -> list[datasets.Dataset]:
    """Load the `chosen` data sets, or else the available `default` ones, and shuffle their rows.

    An on-demand download is loaded only if it is chosen.

    Examples
    --------
    >>> [dataset.title for dataset in load_sets("iris,wine", ["heart"], seed=0)]
    ['Iris', 'Wine']
    """
    names = _split_names(chosen) or [
        name for name in default if datasets.available(name) and not datasets.is_on_demand(name)
    ]
    unique_names = dict.fromkeys(
        name if datasets.is_user_file(name) else name.lower() for name in names
    )
    data_sets = [datasets.load(name, seed) for name in unique_names]
    if len({dataset.title for dataset in data_sets}) < len(data_sets):
        raise ValueError("Two of these files have the same name; rename one.")
    return [dataset.shuffled(seed_for(seed, dataset.name)) for dataset in data_sets]


def scale_features(dataset: datasets.Dataset, scaling: str) -> datasets.Dataset:
    """Apply `scaling`, which is "minmax", "standard" or "none"."""
    return replace(dataset, X=rescale_columns(dataset.X.astype(float), scaling))


def count_runs(n_runs: int | None, default: int) -> int:
    """Validate a notebook's `n_runs` and return it, or `default` if it is None."""
    if n_runs is not None and (type(n_runs) is not int or n_runs < 1):
        raise ValueError(f"n_runs must be a whole number of at least 1, got {n_runs!r}.")
    return n_runs or default


def import_methods(paths: str | Sequence[str] | None) -> dict[str, Any]:
    """Import methods, each given as ``module:name``: a class, an estimator or a `Method`.

    Examples
    --------
    >>> import_methods("sklearn.cluster:Birch")
    {'Birch': Birch()}
    """
    methods = {}
    for path in map(str.strip, _split_names(paths)):
        try:
            method = pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            message = f"Cannot import {path!r}, which should be module:name: {error}"
            raise ValueError(message) from None
        methods[re.split("[:.]", path)[-1]] = method() if isinstance(method, type) else method
    return methods


def _split_names(names: str | Sequence[str] | None) -> Sequence[str]:
    # papermill passes `-p datasets iris,wine` as one string.
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names or ()
