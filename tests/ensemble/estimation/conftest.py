import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def corpus():
    """Simulated stories with their true labels, and a program that overcounts `yes` for outlet B."""
    rng, story_count = np.random.default_rng(0), 2000
    outlets = rng.choice(["A", "B", "C"], story_count, p=[0.6, 0.398, 0.002])
    is_yes = rng.random(story_count) < np.where(outlets == "A", 0.6, 0.2)
    says_yes = rng.random(story_count) < np.where(is_yes, 0.97, np.where(outlets == "B", 0.25, 0.02))
    ids, names = [f"s{index}" for index in range(story_count)], np.array(["no", "yes"])
    return {
        "stories": pd.DataFrame({"id": ids, "text": ids, "outlet": outlets}),
        "votes": pd.DataFrame({"story": ids, "voter": "bot", "kind": "program", "label": names[says_yes * 1]}),
        "outcomes": pd.DataFrame({"story": ids, "label": names[is_yes * 1]}),
    }


@pytest.fixture(scope="session")
def true_shares(corpus):
    """The share of `yes` by group."""
    is_yes = corpus["outcomes"]["label"] == "yes"
    return pd.concat([pd.Series({"all": is_yes.mean()}), is_yes.groupby(corpus["stories"]["outlet"]).mean()])
