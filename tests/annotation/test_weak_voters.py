"""Finding weak annotators in simulated crowds."""

import numpy as np
import pandas as pd
import pytest

from newsjury_annotation.services.gold import mark_as_gold
from newsjury_ensemble.scoring.agreement import compare_with_majority, find_weak_voters


def simulate_crowd(seed, accuracy, story_count=300, votes_per_story=5):
    """Return votes by random voters. On half of the stories every voter guesses."""
    rng = np.random.default_rng(seed)
    true_labels, story_ids = rng.integers(0, 2, story_count), np.repeat(np.arange(story_count), votes_per_story)
    voter_ids = np.concatenate([rng.choice(len(accuracy), votes_per_story, replace=False) for _ in true_labels])
    is_correct = rng.random(len(story_ids)) < np.where(story_ids % 2, np.array(accuracy)[voter_ids], 0.5)
    return story_ids, voter_ids, np.where(is_correct, true_labels[story_ids], 1 - true_labels[story_ids]), true_labels


def test_vote_matches_majority_unless_another_label_has_more_votes():
    story_ids, label_indexes = np.array([7, 7, 7, 8, 8, 9, 5, 5, 5, 5]), np.array([0, 0, 1, 0, 1, 0, 2, 2, 1, 1])
    is_scored, is_correct = compare_with_majority(story_ids, label_indexes)
    assert is_scored.tolist() == [True] * 5 + [False] + [True] * 4
    assert is_correct[is_scored].tolist() == [True, True] + [False] * 7


def test_false_positive_rate_is_controlled():
    false_positive_count = 0
    for seed in range(100):
        story_ids, voter_ids, label_indexes, _ = simulate_crowd(seed, [0.85] * 40)
        false_positive_count += find_weak_voters(
            story_ids, voter_ids, compare_with_majority(story_ids, label_indexes)[1]
        )["weak"].any()
    assert false_positive_count <= 5


def test_story_difficulty_does_not_make_voters_weak():
    story_ids = np.repeat(np.arange(200), 2)
    voter_ids = np.tile([0, 1], 200) + 2 * (story_ids >= 100)
    assert not find_weak_voters(story_ids, voter_ids, story_ids < 100)["weak"].any()


def test_small_significant_difference_is_not_reported():
    story_ids, voter_ids, label_indexes, true_labels = simulate_crowd(0, [0.8, *[0.9] * 4], story_count=5000)
    table = find_weak_voters(story_ids, voter_ids, label_indexes == true_labels[story_ids])
    assert table.loc[0, "p_value"] < 1e-4 and not table["weak"].any()


def test_voters_are_sorted_by_confidence_bound():
    correct_by_voter = {1: [True] * 3400 + [False] * 1600, 2: [True] * 8 + [False] * 12, 3: [False], 4: [True] * 800}
    voter_ids = np.repeat(list(correct_by_voter), [len(values) for values in correct_by_voter.values()])
    table = find_weak_voters(np.zeros_like(voter_ids), voter_ids, np.concatenate(list(correct_by_voter.values())))
    assert table["p_value"][1] < table["p_value"][2] and list(table.index[:2]) == [2, 1]


@pytest.mark.parametrize(("outcomes", "sealed"), [(True, False), (False, False), (True, True)])
def test_page_lists_weak_voters_and_only_admin_excludes_them(make_project, outcomes, sealed):
    project = make_project(story_count=600, labels="yes,no", seal_from="2000-01-01" if sealed else None)
    story_ids, voter_ids, label_indexes, true_labels = simulate_crowd(0, [0.3, *[0.95] * 7], story_count=600)
    keys, labels = np.array([f"s{index + 1}" for index in range(600)]), np.array(["yes", "no"])
    project.import_table(
        "votes",
        pd.DataFrame(
            {"story": keys[story_ids], "voter": [f"w{index}" for index in voter_ids], "label": labels[label_indexes]}
        ),
    )
    if outcomes:
        project.import_table("outcomes", pd.DataFrame({"story": keys, "label": labels[1 - true_labels]}))
        project.import_table("outcomes", pd.DataFrame({"story": keys, "label": labels[true_labels]}))
    mark_as_gold(project.get_story("s1"), "yes")
    admin, url = project.create_client(), project.get_url("agreement/")
    context = admin.get(url).context
    assert context["by_outcomes"] == (outcomes and not sealed)
    assert [row["name"] for row in context["page"] if row["weak"]] == ["w0"]
    overview = admin.get(project.get_url()).context
    assert context["alphas"][0]["votes"] == overview["vote_count"] == 599 * 5
    assert admin.get(project.get_url("stories/")).context["page"].paginator.count == overview["story_count"] == 599

    for client, expected_count in ((project.create_client("ana", "analyst"), 8), (admin, 7)):
        client.post(url, {"action": "exclude", "voters": context["weak"][0]})
        assert project.export_table("votes")["voter"].nunique() == expected_count
