import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble.sampling import sample_stratified


@pytest.mark.parametrize("seed", range(20))
def test_stratified_sample_preserves_topic_proportions(seed):
    rng = np.random.default_rng(seed)
    topics = pd.Series(rng.choice(["a", "b|a", "c", ""], 200, p=[0.6, 0.25, 0.1, 0.05]))
    size = int(rng.integers(1, 200))
    rows = sample_stratified(topics, size, seed)
    assert len(set(rows)) == size
    assert topics[rows].value_counts().sub(topics.value_counts() * size / 200, fill_value=0).abs().max() < 1
