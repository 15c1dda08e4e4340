"""The regression that corrects a first guess at a count."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

BINS = 63


def boosted(
    features: np.ndarray,
    counts: np.ndarray,
    expected: np.ndarray,
    weights: np.ndarray,
    *,
    ridge: float = 200,
    **options: object,
) -> Callable[[np.ndarray], np.ndarray]:
    """Poisson regression by trees, of the factor by which `expected` must be corrected."""
    if counts.sum() == 0:
        return lambda features: np.ones(len(features))
    shape = {"max_iter": 60, "learning_rate": 0.12, "max_leaf_nodes": 12, "min_samples_leaf": 40, "max_bins": BINS}
    trees = HistGradientBoostingRegressor(
        "poisson", l2_regularization=ridge, early_stopping=False, random_state=0, **shape, **options
    )
    # scikit-learn would take longer to find these weighted quantiles than to grow the trees.
    edges = [_quantiles(column, expected * weights) for column in features.T]

    def binned(features: np.ndarray) -> np.ndarray:
        return np.column_stack([own.searchsorted(column) for own, column in zip(edges, features.T, strict=True)])

    trees.fit(binned(features), counts / expected, expected * weights)
    return lambda features: trees.predict(binned(features))


def _quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(values, return_inverse=True)
    if len(distinct) <= BINS:
        return (distinct[:-1] + distinct[1:]) / 2
    reached = np.bincount(which, weights).cumsum()
    return np.unique(distinct[reached.searchsorted(reached[-1] * np.arange(1, BINS) / BINS)])
