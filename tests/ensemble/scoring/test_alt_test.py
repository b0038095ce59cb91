"""The alternative annotator test, on cases worked by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import false_discovery_control, ttest_1samp

from newsjury_ensemble import InputError, Settings
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.scoring.alt_test import build_alt_test_table, run_alt_test
from newsjury_ensemble.scoring.alt_test_text import describe_result, write_methods_paragraph


def build_votes(groups=None, **labels_by_voter):
    """Return a votes table from one string per voter, with a letter per story and `-` for none. `bot` is a program."""
    rows = [
        (f"s{index}", voter, label, (groups or {}).get(voter, "crowd"), "program" if "bot" in voter else "person")
        for voter, labels in labels_by_voter.items()
        for index, label in enumerate(labels)
        if label != "-"
    ]
    return pd.DataFrame(rows, columns=["story", "voter", "label", "group", "kind"])


def get_results(epsilon=None, **arguments):
    evidence = read_evidence(None, build_votes(**arguments), None, None, Settings(labels="a,b,c"))
    return run_alt_test(evidence, epsilon=epsilon)


def test_matches_case_worked_by_hand():
    # The program loses 4 of 40 stories to everyone. On 10 others it beats `cy`, and ties with `ann` and `bob`.
    (result,) = get_results(ann="a" * 40, bob="a" * 40, cy="b" * 10 + "a" * 30, bot="a" * 36 + "b" * 4)
    people = result.people.set_index("person").sort_index()
    assert people["mean"].tolist() == pytest.approx([0.1, 0.1, -0.15])
    assert people["is_beaten"].tolist() == [False, False, True]
    # t = 0 gives 0.5, which the correction multiplies by 1 + 1/2 + 1/3.
    assert people.loc["ann", "p_value"] == pytest.approx(0.5 * 11 / 6)
    assert build_alt_test_table([result]).to_numpy().tolist() == [["bot", 1 / 3, pytest.approx(0.9), "no"]]
    assert "more stories would not change that" in describe_result(result)
    assert "0.33 (1 of 3)" in write_methods_paragraph(result) and "did not pass" in write_methods_paragraph(result)


def test_epsilon_follows_group_unless_given():
    votes = {"ann": "a" * 30, "bob": "a" * 30, "cy": "a" * 30, "bot": "a" * 30}
    groups = {"ann": "Expert", "bob": "trained", "cy": "students"}
    (result,) = get_results(groups=groups, **votes)
    assert result.people.sort_values("person")["epsilon"].tolist() == [0.2, 0.15, 0.1]
    assert result.passed and result.missing_story_count == 0
    assert "0.1 for 1 annotator, 0.15 for 1 annotator" in write_methods_paragraph(result)
    # Every difference is 0, which is not below an epsilon of 0.
    assert get_results(0, groups=groups, **votes)[0].winning_rate == 0


@pytest.mark.parametrize("epsilon", [-0.1, 1, float("nan")])
def test_rejects_invalid_epsilon(epsilon):
    with pytest.raises(InputError, match="epsilon"):
        get_results(epsilon, ann="a", bot="b")


def test_only_stories_with_two_people_and_the_candidate_are_shared():
    results = get_results(ann="a" * 40, bob="a" * 25, bot="---" + "a" * 37, bot2="-" * 25 + "a" * 15)
    assert [(result.story_count, result.missing_story_count) for result in results] == [(22, 8), (0, 30)]
    assert "at least 8 more shared stories" in describe_result(results[0])
    assert not results[0].passed and write_methods_paragraph(results[0]) == ""
    assert get_results(ann="ab", bot="ab")[0].missing_story_count == 30
    assert get_results(bot="ab")[0].missing_story_count == 30


def test_missing_story_count_predicts_a_pass():
    def get_result(repeat_count):
        labels = "a" * 40 * repeat_count
        return get_results(ann=labels, bob=labels, cy=labels, bot=("a" * 38 + "bb") * repeat_count)[0]

    # t = 0.05 * sqrt(n) / 0.2207 must reach 1.953, the critical value for 0.05 / (11/6), which takes n = 75.
    assert get_result(1).missing_story_count == 35
    assert [get_result(repeat_count).passed for repeat_count in (1, 2)] == [False, True]


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_matches_direct_computation(seed):
    labels = np.random.default_rng(seed).choice(list("abc-"), (5, 70), p=[0.6, 0.15, 0.1, 0.15])
    (result,) = get_results(0.2, **dict(zip(["p0", "p1", "p2", "p3", "bot"], map("".join, labels), strict=True)))
    p_values, advantages = [], []
    for person in range(4):
        indicators = []
        for column in labels.T:
            others = [label for label in np.delete(column[:4], person) if label != "-"]
            if others and "-" not in (column[person], column[4]):
                person_score, program_score = others.count(column[person]), others.count(column[4])
                indicators.append((int(person_score >= program_score), int(program_score >= person_score)))
        person_wins, program_wins = np.array(indicators).T
        p_values.append(ttest_1samp(person_wins - program_wins, 0.2, alternative="less").pvalue)
        advantages.append(program_wins.mean())
    expected = false_discovery_control(p_values, method="by")
    assert result.people.sort_values("person")["p_value"].to_numpy() == pytest.approx(expected)
    assert result.advantage_probability == pytest.approx(np.mean(advantages))
