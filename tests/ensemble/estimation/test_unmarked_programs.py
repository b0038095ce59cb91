"""A program's votes that lack the `kind` column must not pass as a census by people."""

import pandas as pd
import pytest

from newsjury_ensemble import InputError, estimate_shares

STORIES = pd.DataFrame({"id": range(400), "text": [f"Story {index}" for index in range(400)]})
VOTES = pd.DataFrame({"story": range(400), "voter": "gpt", "label": ["yes", "no"] * 200})
OUTCOMES = pd.DataFrame({"story": range(80), "label": ["yes", "no", "no", "no"] * 20})


def get_yes_interval(stories, votes, outcomes):
    shares = estimate_shares(stories, votes, outcomes, random_sample=True, models="none")
    return shares.set_index("label").loc["yes", ["low", "high"]].tolist()


def test_complete_voter_beside_a_sample_is_rejected_until_its_kind_is_stated():
    with pytest.raises(InputError, match="'gpt' voted on nearly every story"):
        get_yes_interval(STORIES, VOTES, OUTCOMES)
    low, high = get_yes_interval(STORIES, VOTES.assign(kind="program"), OUTCOMES)
    assert low < 0.25 < high < 0.5


def test_census_by_a_person_is_exact():
    assert get_yes_interval(STORIES, VOTES, None) == pytest.approx([0.5, 0.5])
    assert get_yes_interval(STORIES.assign(sampled="yes"), VOTES, OUTCOMES) == pytest.approx([0.45, 0.45])
