"""Random sampling of row indexes."""

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Ints


def sample_indexes(row_count: int, max_count: int, seed: int) -> Ints:
    """Return at most `max_count` random indexes below `row_count`, sorted."""
    return np.sort(np.random.default_rng(seed).permutation(row_count)[:max_count])


def sample_stratified(topics: "pd.Series[str]", size: int, seed: int) -> Ints:
    """Return `size` sorted random row indexes, in which each first topic of `topics` keeps its proportion to ±1 row."""
    strata = pd.factorize(topics.str.partition("|")[0])[0] if len(topics) else np.empty(0, np.int64)
    size = min(size, len(strata))
    rng = np.random.default_rng(seed)
    # Systematic sampling of rows shuffled within topics gives every row the same inclusion probability.
    order = np.lexsort((rng.random(len(strata)), strata))
    offsets = (np.arange(size) + rng.random()) * len(strata) / max(size, 1)
    return np.sort(order[offsets.astype(np.int64)])
