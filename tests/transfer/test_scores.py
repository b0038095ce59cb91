"""Scores and rationales are stored, corrected, undone and exported as given."""

import io

import numpy as np
import pandas as pd
import pytest

from newsjury.transfer.exports import get_table
from newsjury_annotation.models import PriceBlock
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_annotation.services.labels import merge_labels
from newsjury_annotation.services.members import anonymise_voter
from newsjury_annotation.services.undo import undo_import
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.exceptions import InputError

VOTES = """story,voter,label,score,rationale
s1,desk,,-0.123456789012345,=guidance cut
s2,desk,,0,
s3,desk,,87.5,"beats, again"
s1,ann,positive,,
"""
COLUMNS = ["story", "voter", "label", "score", "rationale"]


def get_rows(project, table="votes"):
    rows = pd.concat(get_table(project.project, table))[COLUMNS]
    return rows.astype(object).fillna("none").to_numpy().tolist()


def test_scores_survive_export_correction_and_undo(make_project):
    project = make_project(story_count=3)
    project.import_table("votes", VOTES)
    original = get_rows(project)
    assert original == [
        ["s1", "desk", "", -0.123456789012345, "=guidance cut"],
        ["s2", "desk", "", 0, ""],
        ["s3", "desk", "", 87.5, "beats, again"],
        ["s1", "ann", "positive", "none", ""],
    ]
    summary = project.import_table("votes", project.export_table("votes").to_csv(index=False), replace=True)
    assert (summary.added, summary.corrected, summary.known) == (0, 0, 4)

    correction = "story,voter,label,score,rationale\ns1,desk,positive,,\ns2,desk,,0,no news\ns1,ann,,1e-12,\n"
    with pytest.raises(InputError, match="--replace"):
        project.import_table("votes", correction)
    summary = project.import_table("votes", correction, replace=True)
    assert get_rows(project) == [
        ["s1", "desk", "positive", "none", ""],
        ["s2", "desk", "", 0, "no news"],
        original[2],
        ["s1", "ann", "", 1e-12, ""],
    ]
    assert get_rows(project, "all-votes")[4:] == [original[0], original[1], original[3]]
    undo_import(project.project, summary.number)
    assert get_rows(project) == original


def test_api_takes_scores_and_annotators_receive_no_rationale(make_project):
    project = make_project(story_count=2)
    admin, annotator = project.create_api_client("boss", "admin"), project.create_api_client("ann")
    program = project.create_api_client("desk")
    program.lease_batch()
    for body, status in [({"score": 12.5}, 200), ({"score": 12.5}, 200), ({"score": 3}, 409), ({"score": "nan"}, 422)]:
        assert program.post("votes", story="s1", rationale="margins widen", **body).status_code == status
    assert program.post("votes", story="s2", score=1, label="positive").status_code == 422
    [item] = admin.get("votes").json()["items"]
    assert (item["score"], item["rationale"]) == (12.5, "margins widen")
    assert b"margins" not in annotator.post("batches").content
    assert annotator.get("votes").status_code == 403
    story_url = project.get_url(f"stories/{project.get_story('s1').pk}/")
    assert project.create_client("bob", "annotator").get(story_url).status_code == 403
    page = project.create_client("eve").get(story_url).content.decode()
    assert "score 12.5" in page and "margins widen" in page


def test_anonymising_removes_rationales(make_project):
    project = make_project(story_count=3)
    project.import_table("votes", VOTES)
    project.import_table("votes", "story,voter,score,rationale\ns1,desk,5,I used to work there\n", replace=True)
    anonymise_voter(project.project.voters.get(name="desk"))
    assert [row[-1] for row in get_rows(project, "all-votes")] == [""] * 5


def test_label_merge_keeps_scores(make_project):
    project = make_project(story_count=3, labels="positive,neutral,negative")
    project.import_table("votes", VOTES)
    original = get_rows(project)
    merge_labels(project.project, "neutral", "negative")
    assert get_rows(project) == original


def test_scores_need_a_positive_label(make_project):
    with pytest.raises(InputError, match="one label must be the positive one"):
        make_project(story_count=3, labels="cat,dog").import_table("votes", "story,voter,score\ns1,desk,3\n")


def test_import_and_backtest_rescale_probabilities_alike(make_project):
    project, votes = make_project(story_count=1, labels="a,b,c"), "story,voter,p_a,p_b,p_c\ns1,ann,0.5,0.3,0.185\n"
    project.import_table("votes", votes)
    from_file = read_evidence(None, io.BytesIO(votes.encode()), None, None, project.project.settings).votes
    np.testing.assert_array_equal(load_evidence(project.project).votes.probabilities, from_file.probabilities)
    assert from_file.probabilities.sum() == pytest.approx(1, abs=1e-12)


def test_opens_join_stored_bars_and_follow_their_scale(make_project):
    project = make_project(exchange="XNYS")
    project.import_table("stories", "id,text,symbol,published_at\ns,Acme,ACME,2024-06-03T23:00Z\n")

    def import_prices(days, **columns):
        return project.import_table("prices", pd.DataFrame({"symbol": "ACME", "date": days, **columns}))

    def get_session_returns():
        return project.export_table("outcomes").query("target == 'session'")["return"].astype(float).round(6).tolist()

    days = ["2024-06-04", "2024-06-05", "2024-06-06", "2024-06-07"]
    import_prices(days[:3], close=[102, 104, 106], adj_close=[51, 52, 53])
    assert get_session_returns() == [] and len(PriceBlock.objects.get().bars) == 3 * 24
    assert import_prices(days[:2], close=[102, 104], open=[100, 103]).corrected == 2
    assert import_prices(days[:2], close=[102, 104]).known == 2
    assert project.export_table("prices")["adj_close"].astype(float).tolist() == [51, 52, 53]
    assert get_session_returns() == [0.02]
    # A download after a split.
    summary = import_prices(days[1:], close=[52, 53, 54], adj_close=[52, 53, 54], open=[51.5, 52, 53])
    assert project.export_table("prices")["open"].astype(float).tolist() == [50, 51.5, 52, 53]
    assert get_session_returns() == [0.02]
    undo_import(project.project, summary.number)
    assert project.export_table("prices")["open"].tolist() == ["100", "103", ""]
