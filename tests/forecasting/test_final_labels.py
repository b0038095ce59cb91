"""Final labels on the site, on simulated data."""

import numpy as np
import pandas as pd
from tests.fixtures import crowds

from newsjury_annotation.selectors.adjudication import get_disputed_story_ids
from newsjury_annotation.services import exclusion, rulings
from newsjury_annotation.services.labels import rename_label
from newsjury_ensemble import backtest
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.tables import write


def load_votes(project, votes):
    project.import_table(
        "stories", pd.DataFrame({"id": votes["story"].unique(), "text": "Simulated news", "source": "wire"})
    )
    project.import_table("votes", votes)


def test_export_and_api_match_backtest(make_project):
    project, dataset = make_project(), newsroom(120, days=2)
    tables = {"stories": dataset.stories, "votes": dataset.votes[:400], "outcomes": dataset.outcomes[::3]}
    for kind, table in tables.items():
        project.import_table(kind, table)
    project.run_training()
    expected = backtest(**tables, features="bow", models="lr", study="board").labels
    assert set(expected["source"]) == {"outcome", "votes", "models"}
    download = project.create_client().get(project.get_url("export/labels.csv"))
    assert b"".join(download.streaming_content) == b"".join(write([expected]))
    items = project.create_api_client("ana", "analyst").get("labels", story=expected["story"][1]).json()["items"]
    assert [(item["label"], item["source"]) for item in items] == [(expected["label"][1], "votes")]
    rename_label(project.project, "non-positive", "other")
    assert (
        project.export_table("labels")["label"].tolist() == expected["label"].replace("non-positive", "other").tolist()
    )


def test_rulings_and_exclusions_change_labels_without_a_retraining(make_project):
    project, is_positive = make_project(), np.ones(2, dtype=bool)
    assert (
        project.export_table("training-set").empty
        and project.create_client().get(project.get_url("final-labels/")).status_code == 200
    )
    votes = [crowds.make_votes("ann", is_positive), *(crowds.make_votes(name, ~is_positive) for name in ("bo", "cy"))]
    load_votes(project, pd.concat(votes))
    assert project.export_table("labels")["label"].tolist() == ["non-positive"] * 2
    rulings.record_ruling(project.get_story("s00000"), "positive")
    rows = project.export_table("training-set")[["label", "source", "outcome", "meta:source"]].to_numpy().tolist()
    assert rows == [["positive", "ruling", "positive", "wire"], ["non-positive", "votes", "", "wire"]]
    exclusion.exclude_voters(project.project, list(project.project.voters.filter(name__in=["bo", "cy"])))
    assert project.export_table("labels")[["label", "votes"]].to_numpy().tolist() == [["positive", "1"]] * 2


def test_page_sorts_by_confidence_and_hides_blind_sample(make_project):
    project, rng = make_project(), np.random.default_rng(0)
    load_votes(project, crowds.make_crowd(rng, rng.random(40) < 0.5, 0.8))
    rulings.draw_blind_sample(project.project, 5)
    client = project.create_client()
    rows = client.get(project.get_url("final-labels/")).context["rows"]
    confidences = [row["confidence"] for _, _, row in rows]
    assert confidences == sorted(confidences) and len(rows) == 35 and not any(story.blind for story, _, _ in rows)
    rows = client.get(project.get_url("final-labels/"), {"label": "positive"}).context["rows"]
    assert {row["label"] for _, _, row in rows} == {"positive"}


def test_program_votes_do_not_flag_people_or_disputes(make_project):
    project = make_project()
    votes, _ = crowds.make_correlated_programs(np.random.default_rng(707), story_count=400, program_count=12)
    load_votes(project, votes)
    context = project.create_client().get(project.get_url("agreement/")).context
    assert not context["weak"] and {row["name"] for row in context["page"]} == {"w0", "w1", "w2"}
    assert len(context["programs"]) == 12 and all(0.6 < row["accuracy"] < 0.8 for row in context["programs"])
    alphas = {row["group"]: row["alpha"] for row in context["alphas"]}
    assert list(alphas) == ["Among people", "Among programs", "Between people and programs"]
    assert alphas["Between people and programs"] + 0.1 < min(alphas["Among people"], alphas["Among programs"])
    label_counts = votes[votes["kind"] == "person"].groupby("story")["label"].nunique()
    assert len(get_disputed_story_ids(project.project)) == (label_counts > 1).sum()
