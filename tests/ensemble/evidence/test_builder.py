import pandas as pd
import pytest

from newsjury_ensemble import InputError, Settings
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.evidence.target import NEVER, NO_LABEL


def make_stories(*times):
    stamps = [time and f"2024-03-{time}Z" for time in times]
    return pd.DataFrame({"id": list("abcdef"[: len(times)]), "text": "News", "published_at": stamps})


def make_evidence(table, votes=None, outcomes=None, **settings):
    frames = [None if rows is None else pd.DataFrame(rows) for rows in (votes, None, outcomes)]
    return read_evidence(table, *frames, Settings(**settings))


def test_ties_and_undated_stories_ignore_row_order_and_undated_stories_come_last():
    table = make_stories(None, "02T10:00", "01T10:00", "02T10:00", None)
    evidence = make_evidence(table)
    ids = evidence.stories["id"].tolist()
    assert (ids[0], set(ids[1:3]), set(ids[3:])) == ("c", {"b", "d"}, {"a", "e"})
    assert make_evidence(table[::-1]).stories["id"].tolist() == ids
    assert table["id"][evidence.input_index].tolist() == ids


def test_holdout_cuts_by_row_order_and_hashes_within_each_part():
    table = pd.DataFrame({"id": [f"s{index:02d}" for index in range(40)], "text": "News"})
    ids = make_evidence(table, protocol="holdout", train_share=0.5).stories["id"].tolist()
    hash_order = make_evidence(table).stories["id"].tolist()
    assert ids == sorted(hash_order, key=lambda story_id: story_id >= "s20") != sorted(ids)


@pytest.mark.parametrize(("preset", "expected_label"), [("default", NO_LABEL), ("paper", 1)])
def test_zero_return_keeps_its_label_but_is_used_only_by_the_paper_preset(preset, expected_label):
    outcomes = {"story": ["a", "b"], "target": "1h", "return": [0, -0.01]}
    evidence = make_evidence(make_stories("01T10:00", "01T11:00"), outcomes=outcomes, preset=preset)
    target = evidence.targets["1h"]
    assert target.true_labels.tolist() == target.training_labels.tolist() == [expected_label, 1]
    assert evidence.outcomes["label"].tolist() == ["non-positive"] * 2


def test_outcome_without_known_at_is_usable_by_next_story():
    evidence = make_evidence(
        make_stories("01T10:00", "01T10:00"), outcomes={"story": ["a", "b"], "label": ["yes", "no"]}
    )
    assert evidence.targets["label"].known_from.tolist() == [1, NEVER]


def test_outcome_is_usable_strictly_after_known_at():
    outcomes = {"story": ["a"], "label": "yes", "known_at": "2024-03-01T11:00Z"}
    assert (
        make_evidence(make_stories("01T10:00", "01T11:00", "01T11:01"), outcomes=outcomes)
        .targets["label"]
        .known_from[0]
        == 2
    )


def test_early_outcome_is_not_usable_by_its_own_story():
    outcomes = {"story": ["b"], "label": "yes", "known_at": "2020-01-01T00:00Z"}
    assert (
        make_evidence(make_stories("01T10:00", "01T11:00", "01T12:00"), outcomes=outcomes)
        .targets["label"]
        .known_from[1]
        == 2
    )


def test_uploaded_return_is_known_after_its_horizon():
    outcomes = {"story": ["a", "a"], "target": ["1h", "1d"], "label": "positive"}
    table = make_stories("08T15:00", "08T16:00", "08T16:01", "11T19:00", "11T20:01", "20T00:00")
    targets = make_evidence(table, outcomes=outcomes, exchange="XNYS").targets
    assert (targets["1h"].known_from[0], targets["1d"].known_from[0]) == (2, 4)
    assert make_evidence(table, outcomes=outcomes).targets["1d"].known_from[0] == 5


def test_ruling_is_training_label_but_not_true_label():
    outcomes = {"story": ["a", "b"], "label": "yes", "source": ["ruling", "blind"]}
    target = make_evidence(make_stories("01T10:00", "01T11:00"), outcomes=outcomes).targets["label"]
    assert (target.training_labels.tolist(), target.true_labels.tolist()) == ([0, 0], [NO_LABEL, 0])


def test_late_votes_require_mode():
    table = make_stories("01T10:00")
    votes = {
        "story": "a",
        "voter": ["ann", "bo"],
        "label": "yes",
        "voted_at": ["2024-03-01T10:00Z", "2024-03-01T10:01Z"],
    }
    with pytest.raises(InputError, match=r"--replay.*--live"):
        make_evidence(table, votes)
    assert make_evidence(table, votes, mode="replay").votes.voters == ("ann", "bo")
    assert make_evidence(table, votes, mode="live").votes.voters == ("ann",)
    assert make_evidence(table, votes, delay="1m").votes.voters == ("ann", "bo")


def test_other_labels_map_to_non_positive_return():
    votes = {"story": "a", "voter": ["x", "y", "z"], "label": ["up", "flat", "down"]}
    evidence = make_evidence(make_stories("01T10:00"), votes, horizons="1h", positive="up")
    assert evidence.get_votes(evidence.targets["1h"]).probabilities.tolist() == [[1, 0], [0, 1], [0, 1]]
    with pytest.raises(InputError, match="--positive"):
        make_evidence(make_stories("01T10:00"), votes, horizons="1h")


def test_votes_define_stories_without_stories_table():
    votes = {"story": ["q", "p", "q"], "voter": ["x", "x", "y"], "probability": [0.2, 0.9, 0.5]}
    evidence = make_evidence(None, votes, {"story": ["p", "unvoted"], "label": "yes"})
    assert evidence.stories["id"][evidence.input_index.argsort()].tolist() == ["q", "p"]
    assert evidence.settings.labels == ("yes", "no")
    story_ids = evidence.stories["id"][evidence.votes.story]
    assert sorted(zip(story_ids, evidence.votes.probabilities[:, 0], strict=True)) == [
        ("p", 0.9),
        ("q", 0.2),
        ("q", 0.5),
    ]
