import pytest
from django.urls import reverse
from tests.fixtures.browsers import get_accessibility_violations

from newsjury.analysis.services import seal_period
from newsjury.jobs.services import run_job_inline
from newsjury.live.models import ClosedStory, Explanation
from newsjury_annotation.models import Story, Voter
from newsjury_annotation.services.members import anonymise_voter
from newsjury_annotation.services.projects import update_settings
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import null_progress
from newsjury_ensemble.simulate import newsroom


@pytest.fixture
def project(advance_clock, make_project, run_tick, add_stories):
    project = make_project(live=True, delay="1m", confidence=0.95)
    add_stories(project, "a", text="<b>Acme</b> wins")
    project.create_api_client("annabel").vote_on_batch()
    advance_clock(seconds=90)
    run_tick()
    return project


def get_page_texts(project):
    client = project.create_client("eve", "analyst")
    paths = "ledger/", f"stories/{project.get_story('a').pk}/jury/"
    return [client.get(project.get_url(path)).text for path in paths]


def test_ledger_and_explanation_show_marks_outcome_and_voters(project, run_tick):
    project.import_table("outcomes", "story,label\na,non-positive")
    run_tick()
    ledger, story = get_page_texts(project)
    for page in (ledger, story):
        assert ">abstains<" in page
        assert ">late" in page
        assert "non-positive" in page
        assert "<b>" not in page
    assert "<td>annabel</td>" in story


def test_anonymized_voter_name_is_not_stored_or_shown(project):
    anonymise_voter(Voter.objects.get(name="annabel"))
    assert "removed-" in get_page_texts(project)[1]
    closing = ClosedStory.objects.get()
    assert "annabel" not in str([closing.votes, *closing.forecasts.values()])


def test_story_awaiting_blind_ruling_hides_votes_and_forecast(project):
    Story.objects.update(blind=True)
    for page in get_page_texts(project):
        assert "positive" not in page
        assert "annabel" not in page


def test_sealed_story_shows_no_outcome_weight_or_score(project, run_tick, advance_clock):
    project.import_table("outcomes", "story,label\na,non-positive")
    advance_clock(hours=1)
    run_tick()
    board = project.create_client().get(project.get_url("ledger/")).text, project.export_table("leaderboard")
    assert "non-positive" in board[0]
    assert "1" in set(board[1]["n"])
    seal_period(project.project, "boss", "2025-03-18", "label", "jury")
    for page in get_page_texts(project):
        assert "non-positive" not in page
        assert "Weight</th>" not in page
    assert set(project.export_table("leaderboard")["n"]) == {"0"}


def test_annotators_are_forbidden(project):
    client = project.create_client("annabel", "annotator", "crowd")
    for path in ("ledger/", "routing/", f"stories/{project.get_story('a').pk}/jury/"):
        assert client.get(project.get_url(path)).status_code == 403


def test_replay_explanation_matches_exported_forecast(advance_clock, make_project, run_tick):
    project, dataset = make_project(), newsroom(80, days=1)
    for kind in ("stories", "votes", "outcomes"):
        project.import_table(kind, dataset.tables[kind])
    project.run_training()
    client, path = (
        project.create_client("eve", "analyst"),
        project.get_url(f"stories/{project.get_story('sim-00070').pk}/jury/"),
    )
    assert "data-job" in client.get(path).text
    run_tick()
    page = client.get(path).text
    assert "<td>expert-1</td>" in page
    assert "<td>model:lr</td>" in page
    exported = project.export_table("forecasts").set_index(["story", "voter"]).loc[("sim-00070", "jury")]
    [[_, entry, _]] = Explanation.objects.get().targets
    assert entry[3]["positive"] == pytest.approx(float(exported["p_positive"]), abs=1e-9)


def test_pages_pass_axe_and_fit_phone_width(open_as_member, project):
    admin = project.add_member("boss", "admin")
    for path in ("ledger/", "routing/", f"stories/{project.get_story('a').pk}/jury/"):
        page = open_as_member(admin, project.get_url(path), viewport={"width": 390, "height": 800})
        assert get_accessibility_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_ledger_shows_resolution_error(project, add_price):
    update_settings(project.project, horizons="1d")
    add_price(project, 100)
    with pytest.raises(InputError):
        run_job_inline("resolve", project.project, null_progress)
    assert "Set the exchange" in get_page_texts(project)[0]


def test_leaderboard_shows_live_scores_before_training(advance_clock, make_project, run_tick, add_stories):
    project = make_project(live=True, delay="1m")
    add_stories(project, "a")
    project.create_api_client("annabel").vote_on_batch()
    project.import_table("outcomes", "story,label\na,positive")
    advance_clock(seconds=61)
    run_tick()
    assert "<td>annabel</td>" in project.create_client().get(reverse("leaderboard", args=["news"])).text


def test_ledger_shows_missing_outcome_reasons(advance_clock, make_project, run_tick, add_stories, add_price):
    project = make_project(live=True, delay="1m", horizons="5m")

    def get_ledger_page(query=""):
        run_tick()
        return project.create_client().get(project.get_url(f"ledger/{query}")).text

    assert get_ledger_page().count("none yet") == 3
    add_stories(project, "a")
    project.create_api_client("ann").vote_on_batch()
    add_stories(project, "nameless", symbol="")
    assert "in 60\xa0s" in get_ledger_page()
    start = advance_clock(seconds=61)
    assert "due by 2025-03-18 14:06" in get_ledger_page()
    assert "the story has no symbol" in get_ledger_page()
    advance_clock(minutes=6)
    assert "no prices for the symbol" in get_ledger_page()
    add_price(project, 100, start)
    assert "no price within 5 minutes of the end" in get_ledger_page()
    assert "no price within 5 minutes of the end" in get_page_texts(project)[1]
    add_price(project, 101)
    assert ">right<" in get_ledger_page()
    assert "Up to 2025-03-18 14:07" in get_ledger_page()
    update_settings(project.project, horizons="5m,1h")
    assert "closed before 1h was added" in get_ledger_page("?target=1h")
    Story.objects.update(excluded=True)
    assert "is excluded" in get_page_texts(project)[1]
