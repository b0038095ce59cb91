import html
import io
import json
import re

import pandas as pd
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from newsjury.analysis.rendering import voters
from newsjury.live.tasks.periodic import close_due_stories
from newsjury_annotation.models import Story, Voter
from newsjury_annotation.services import exclusion, gold, sampling
from newsjury_ensemble import backtest, study
from newsjury_ensemble.simulate import newsroom


def get_page_text(response):
    assert response.status_code == 200
    return html.unescape(response.content.decode())


def parse_embedded_table(response, caption):
    match = re.search(rf'data-download="{caption}">.*?json">(.*?)</script>', response.content.decode(), re.DOTALL)
    return pd.read_csv(io.StringIO(json.loads(match[1])))


def test_results_pages_and_their_links_return_200(make_simulated_project):
    project = make_simulated_project(models="lr", study="standard")
    analyst = project.create_client("ada", "analyst")
    links = set()
    for key in ("", "label/", "5m/", "study/", "crowd/", "models/", "voters/", "corpus/"):
        links |= set(
            re.findall(
                r'href="(/p/news/(?:voter|story)/[^"]*)"',
                get_page_text(analyst.get(project.get_url(f"leaderboard/{key}"))),
            )
        )
    assert "/p/news/voter/?name=model%3Alr&target=5m" in links
    for url in [min(links), max(links)]:
        assert "Download CSV" in get_page_text(analyst.get(url))
    model_page = get_page_text(analyst.get(project.get_url("voter/"), {"name": "model:lr", "target": "label"}))
    for title in ("Strongest features of model:lr", "Scores of model:lr on each part", "Fitting curve"):
        assert title in model_page
    report = analyst.get(project.get_url("report.html"))
    assert "attachment" in report["Content-Disposition"] and b"Data quality" in report.getvalue()
    assert analyst.get(project.get_url("leaderboard/9h/")).status_code == 404


@pytest.mark.parametrize("is_prerendered", [False, True])
def test_voter_and_story_pages_match_backtest(make_simulated_project, monkeypatch, is_prerendered):
    monkeypatch.setattr(voters, "MAX_ON_DEMAND_PREDICTIONS", 50 if is_prerendered else 5000)
    project = make_simulated_project()
    analyst, results = (
        project.create_client("ada", "analyst"),
        backtest(**project.tables, horizons="5m", models="none", cost=25),
    )
    for name in ("expert-1", "jury"):
        body = get_page_text(analyst.get(project.get_url("voter/"), {"name": name, "target": "5m", "cost": 25}))
        sections = study.voter_page(study.Standing.of(results.run, results.leaderboard, "5m"), name)
        assert [section["answer"] for section in sections if section["answer"] not in body] == []
        assert "at 25 basis points" in body
        tables = [table for section in sections for table in section.get("tables", [])]
        for url, table in zip(re.findall(r'href="([^"]*&download=[^"]*)"', body), tables, strict=True):
            actual, expected = (pd.read_csv(io.StringIO(csv)) for csv in (analyst.get(url).text, table["csv"]))
            pd.testing.assert_frame_equal(actual, expected, atol=1e-5)
    assert analyst.get(project.get_url("voter/"), {"name": "jury", "target": "5m", "download": "x"}).status_code == 404
    response = analyst.get(project.get_url("story/"), {"id": "sim-00077"})
    for name, full_table, keys, column in (
        ("forecasts", results.forecasts, ["target", "voter"], "p_positive"),
        ("outcomes", results.outcomes, ["target"], "return"),
        ("votes", project.tables["votes"], ["voter"], "label"),
    ):
        expected_values = full_table[full_table["story"] == "sim-00077"].set_index(keys)[column].sort_index()
        url = re.search(rf'href="([^"]*download={name})"', get_page_text(response))[1]
        table = pd.read_csv(io.BytesIO(analyst.get(url).content)).dropna(subset="label")
        assert list(table.set_index(keys)[column].sort_index()) == pytest.approx(
            list(expected_values), abs=1e-5, nan_ok=True
        )
    assert "The first price at or after the decision time" in get_page_text(response)


def test_special_characters_in_names_and_ids_are_escaped(make_simulated_project):
    special_name, tables = "<img src=x> a/b?c=1&d #é", newsroom(30, days=1).tables
    tables = {
        kind: table.replace({"expert-1": special_name, "sim-00003": special_name}) for kind, table in tables.items()
    }
    project = make_simulated_project(tables=tables)
    analyst = project.create_client("ada", "analyst")
    leaderboard = analyst.get(project.get_url("leaderboard/label/"))
    link = re.search(r'href="([^"]*%3Cimg[^"]*)"', get_page_text(leaderboard))[1]
    for response in (leaderboard, analyst.get(link), analyst.get(project.get_url("story/"), {"id": special_name})):
        assert special_name in get_page_text(response) and b"<img" not in response.content
    assert "no voter nobody" in get_page_text(analyst.get(project.get_url("voter/"), {"name": "nobody"}, follow=True))
    assert "from 0 to 10,000" in get_page_text(analyst.get(project.get_url("voter/"), {"name": "jury", "cost": "nan"}))
    assert analyst.get(project.get_url("story/"), {"id": "a\0"}).status_code == 404


def test_pages_list_data_added_since_training(make_simulated_project):
    project = make_simulated_project(30)
    analyst, leaderboard_url = project.create_client("ada", "analyst"), project.get_url("leaderboard/")
    story_url = project.get_url("story/?id=sim-00001")
    assert "Nothing has changed since" in get_page_text(analyst.get(leaderboard_url))
    assert "newcomer" not in get_page_text(analyst.get(story_url))
    project.import_table("votes", project.tables["votes"])
    assert "Nothing has changed since" in get_page_text(analyst.get(leaderboard_url))
    project.set_group(quota=100, batch_size=1)
    (voted_story_id,) = project.create_api_client("newcomer").vote_on_batch()
    assert "New since then: votes." in get_page_text(analyst.get(leaderboard_url))
    assert "newcomer" in get_page_text(analyst.get(project.get_url("story/"), {"id": voted_story_id}))
    project.import_table("stories", "id,text\nlate,A late story")
    project.update_fields(stored_settings={**project.project.stored_settings, "cost": 5})
    assert "New since then: settings, stories, votes." in get_page_text(analyst.get(leaderboard_url))
    assert "has no forecast for this story" in get_page_text(analyst.get(project.get_url("story/?id=late")))
    project.run_training()
    assert "Nothing has changed since" in get_page_text(analyst.get(leaderboard_url))


def test_pages_report_revisions_since_training(make_simulated_project):
    fixture = make_simulated_project(30)
    project, analyst = fixture.project, fixture.create_client("ada", "analyst")
    story, voter = Story.objects.first(), Voter.objects.filter(votes__isnull=False).first()

    def is_reported(change, *arguments, **options):
        fixture.update_fields(revised_at=None)
        change(*arguments, **options)
        return "changes to what is counted" in get_page_text(analyst.get(fixture.get_url("leaderboard/")))

    assert is_reported(exclusion.exclude_voters, project, [voter])
    assert is_reported(exclusion.include_voter, voter)
    assert not is_reported(exclusion.review_story, story, excluded=False)
    assert is_reported(exclusion.review_story, story, excluded=True)
    assert not is_reported(gold.create_gold_story, project, "Profit rose", "", "", "positive", "", practice=True)
    assert is_reported(gold.mark_as_gold, Story.objects.included().first(), "positive")
    assert not is_reported(sampling.draw_sample, project, 12, repeats=True)
    project.stored_settings["sample_only"] = True
    fixture.update_fields(stored_settings=project.stored_settings)
    assert is_reported(sampling.draw_sample, project, 5, repeats=True)
    fixture.run_training()
    assert "Nothing has changed since" in get_page_text(analyst.get(fixture.get_url("leaderboard/")))


def test_story_awaiting_blind_ruling_hides_votes_and_forecasts(make_simulated_project):
    tables = newsroom(30, days=1).tables
    del tables["outcomes"]
    project = make_simulated_project(tables=tables)
    analyst, url = project.create_client("ada", "analyst"), project.get_url("story/?id=sim-00005")
    assert "expert-1" in get_page_text(analyst.get(url))
    Story.objects.filter(key="sim-00005").update(blind=True)
    body = get_page_text(analyst.get(url, follow=True))
    assert "expert-1" not in body and "jury says" not in body


def test_untrained_project_shows_next_step(make_project):
    project = make_project(story_count=2)
    admin = project.create_client()
    assert "Import stories" in get_page_text(admin.get(project.get_url("voter/?name=jury"), follow=True))
    assert "Nobody has voted" in get_page_text(admin.get(project.get_url("story/?id=s1")))
    assert "nothing to download" in get_page_text(admin.get(project.get_url("report/")))
    project.run_training()
    assert "None of this voter's answers" in get_page_text(admin.get(project.get_url("voter/?name=jury")))


@pytest.mark.parametrize(
    ("kinds", "expected_text"),
    [(["stories", "votes"], "leads in siding with"), (["stories"], "Nobody can be scored yet")],
)
def test_first_page_omits_empty_leaderboard_without_outcomes(make_simulated_project, kinds, expected_text):
    tables = newsroom(60, days=3).tables
    project = make_simulated_project(tables={kind: tables[kind] for kind in kinds})
    page = get_page_text(project.create_client().get(project.get_url("leaderboard/")))
    assert expected_text in page
    assert "How many stories would it take?" not in page


def test_crowd_analysis_uses_voter_profiles(make_simulated_project):
    tables = newsroom(60, days=1).tables
    tables["votes"] = pd.concat(tables["votes"].assign(voter=tables["votes"]["voter"] + suffix) for suffix in "abc")
    project = make_simulated_project(tables=tables, trained=False, study="standard")
    for index, voter in enumerate(project.project.voters.all()):
        voter.profile = {"age": 20 + index, "finance": ("none", "some")[index % 2]} if index else {}
        voter.save()
    project.run_training()
    terms = parse_embedded_table(
        project.create_client().get(project.get_url("leaderboard/crowd/")), "Logistic regression of error"
    )["term"]
    assert "age" in list(terms) and terms.str.startswith("finance").any()


def test_live_project_shows_ledger_results_only(make_simulated_project, advance_clock):
    project = make_simulated_project(60, live=True, delay="30s", study="standard")
    analyst = project.create_client("ada", "analyst")
    assert "no voter jury" in get_page_text(analyst.get(project.get_url("voter/?name=jury"), follow=True))
    project.import_table("stories", f"id,text,published_at\nnow,Acme wins,{advance_clock().isoformat()}", arriving=True)
    advance_clock(seconds=30)
    close_due_stories(advance_clock())
    project.import_table("outcomes", "story,label\nnow,positive")
    project.run_training()
    assert "Live scores" in get_page_text(analyst.get(project.get_url("leaderboard/")))
    leaderboard = parse_embedded_table(analyst.get(project.get_url("leaderboard/label/")), "Leaderboard, label")
    assert leaderboard.set_index("voter")["n"].to_dict().items() >= {("jury", 1), ("expert-1", 0)}
    assert "a live project's history" in get_page_text(analyst.get(project.get_url("leaderboard/corpus/")))
    assert "The jury says" in get_page_text(analyst.get(project.get_url("story/?id=now")))
    assert "has no forecast" in get_page_text(analyst.get(project.get_url("story/?id=sim-00050")))


def test_query_count_is_independent_of_project_size(make_simulated_project):
    counts = []
    for slug, size in (("small", 30), ("large", 600)):
        project = make_simulated_project(size, slug)
        analyst = project.create_client("ada", "analyst")
        counts.append([])
        for path in ["leaderboard/", "leaderboard/5m/", "seal/", "report/"] + 2 * [
            "voter/?name=jury",
            "story/?id=sim-00020",
        ]:
            with CaptureQueriesContext(connection) as queries:
                get_page_text(analyst.get(project.get_url(path)))
            counts[-1].append(len(queries))
    assert counts[0] == counts[1]
