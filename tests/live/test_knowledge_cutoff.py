"""Language models' knowledge cutoffs on the site, in a replay and in a live project."""

import pandas as pd
import pytest

from newsjury.live.models import Forecast
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.simulate import newsroom


def test_imported_cutoff_reaches_leaderboard_pages_and_exports(make_project):
    project, dataset = make_project(horizons="5m", models="none"), newsroom(60, days=2)
    for kind in ("stories", "prices"):
        project.import_table(kind, dataset.tables[kind])
    votes = pd.DataFrame({"story": dataset.stories["id"], "voter": "gpt", "label": "positive", "kind": "program"})
    project.import_table("votes", votes)
    project.import_table("votes", votes.assign(knowledge_cutoff="2099", cost=0.002))
    project.run_training()
    assert set(project.export_table("leaderboard").query("kind == 'program'")["voter"]) == {"gpt (before cutoff)"}
    for name in ("votes", "all-votes"):
        assert project.export_table(name).loc[0, ["knowledge_cutoff", "cost"]].tolist() == ["2099-12-31", "0.002"]
    client = project.create_client()
    assert b"not a forecast" in client.get(project.get_url("leaderboard/"), follow=True).content
    assert client.get(project.get_url("voter/"), {"name": "gpt (before cutoff)", "target": "5m"}).status_code == 200


def test_imported_cutoff_marks_results_stale_and_is_rejected_for_person(make_project):
    project = make_project()
    project.import_table("stories", "id,text\na,Acme rises\n")
    project.import_table("votes", "story,voter,label,kind\na,gpt,positive,program\na,ann,positive,person\n")
    revision_times = []
    for kind in ("program", "llm", "llm"):
        project.import_table("votes", f"story,voter,label,kind\na,gpt,positive,{kind}\n")
        project.project.refresh_from_db()
        revision_times.append(project.project.revised_at)
    assert revision_times[0] != revision_times[1] == revision_times[2]
    with pytest.raises(InputError, match="a person in the project"):
        project.import_table("votes", "story,voter,label,kind\na,ann,positive,llm\n")


@pytest.mark.parametrize(("cutoff", "expected_count"), [("unknown", 1), ("2024-06-30", 1), ("2025-12-31", 0)])
def test_live_return_forecast_omits_votes_before_the_cutoff(
    advance_clock, make_project, run_tick, add_stories, cutoff, expected_count
):
    project = make_project(live=True, delay="15m", horizons="5m", models="none")
    add_stories(project, "a")
    project.import_table("votes", f"story,voter,label,knowledge_cutoff\na,gpt,positive,{cutoff}\n")
    advance_clock(minutes=15, seconds=1)
    run_tick(["live"])
    assert {row.target: row.jury.votes for row in Forecast.objects.all()} == {"label": 1, "5m": expected_count}
