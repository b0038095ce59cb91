import io
import re
import zipfile

import pandas as pd
import pytest

from newsjury.analysis.services import seal_period
from newsjury.cli import main
from newsjury.transfer.exports import TABLE_DESCRIPTIONS, get_table
from newsjury_annotation.models import Outcome
from newsjury_annotation.services.exclusion import exclude_voters
from newsjury_annotation.services.members import anonymise_voter
from newsjury_ensemble import backtest
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.simulate.artefacts import simulate_sorted_outcomes
from newsjury_ensemble.study.bundle import read_bundle
from newsjury_ensemble.tables import write

DATASET = newsroom(120, days=6)
SEAL_DAY = str(DATASET.stories["published_at"].iloc[80].date())
SEAL_START = pd.Timestamp(SEAL_DAY, tz="UTC")
SEALED_STORY_IDS = DATASET.stories["id"][DATASET.stories["published_at"] >= SEAL_START]
# The same data, except for the outcomes and prices of the sealed period.
ALTERED_TABLES = DATASET.tables | {
    "outcomes": DATASET.outcomes.assign(
        label=DATASET.outcomes["label"].mask(DATASET.outcomes["story"].isin(SEALED_STORY_IDS), "positive")
    ),
    "prices": DATASET.prices.assign(close=DATASET.prices["close"].mask(DATASET.prices["timestamp"] >= SEAL_START, 1.0)),
}
SEAL_DATA = {"action": "seal", "seal_from": SEAL_DAY, "primary_target": "label", "primary_voter": "expert-1"}


def fetch_analyst_responses(project):
    """Return every page and table that could hold an outcome, without the parts that vary between projects."""
    analyst, api_client = project.create_client("ada", "analyst"), project.create_api_client("ada", "analyst")
    paths = [f"leaderboard/{key}/" for key in ("overview", "label", "5m")]
    paths += [f"export/{name}.csv" for name in ("outcomes", "prices", "stories", "leaderboard")]
    paths += [f"voter/?name={name}&target=5m" for name in ("jury", "expert-1")] + ["report.html", "bundle.zip"]
    paths += [f"story/?id={SEALED_STORY_IDS.iloc[0]}&download={name}" for name in ("outcomes", "prices")]
    responses = {path: analyst.get(project.get_url(path), follow=True) for path in paths}
    responses |= {name: api_client.get(name, limit=10_000) for name in ("outcomes", "prices", "stories", "leaderboard")}
    bodies = {path: response.getvalue().decode() for path, response in responses.items()}
    for key in (SEALED_STORY_IDS.iloc[0], "sim-00060"):
        # Forecasts continue through the period and learn from it, so they are not compared.
        bodies[key] = analyst.get(project.get_url("story/"), {"id": key}).content.decode().partition("<h2>Forecasts")[0]
    volatile_pattern = (
        rf'{project.project.slug}|value="\w{{64}}"|\d+:\d\d(:\d\d)? UTC|jobs/\d+|"after": \d+|From the data of.*'
    )
    volatile_pattern += r'|data-job-id="\d+"'
    return {path: re.sub(volatile_pattern, "", body) for path, body in bodies.items()}


def test_no_response_depends_on_sealed_data(make_simulated_project, run_queued_jobs):
    projects = [
        make_simulated_project(slug=slug, tables=tables)
        for slug, tables in (("first-copy", DATASET.tables), ("second-copy", ALTERED_TABLES))
    ]

    def get_differing_paths():
        first, second = map(fetch_analyst_responses, projects)
        return {path for path in first if first[path] != second[path]}

    assert get_differing_paths() >= {
        "export/outcomes.csv",
        "prices",
        "leaderboard",
        "report.html",
        SEALED_STORY_IDS.iloc[0],
    }
    for project in projects:
        project.create_client("ada", "analyst").post(project.get_url("seal/"), SEAL_DATA)
    assert get_differing_paths() == set(), "results from before the seal"
    assert run_queued_jobs() == []
    assert get_differing_paths() == set()
    projects[0].project.refresh_from_db()
    assert projects[0].export_table("leaderboard")["n"].astype(int).max() == 120 - len(SEALED_STORY_IDS)


@pytest.mark.parametrize("is_live", [False, True])
def test_no_table_depends_on_sealed_data(make_simulated_project, is_live):
    projects = []
    for slug, tables in (("original", DATASET.tables), ("altered", ALTERED_TABLES)):
        # An outcome without `known_at` is also exported as the `label` column of `stories`.
        tables = tables | {"outcomes": tables["outcomes"][["story", "label"]]}
        projects.append(make_simulated_project(slug=slug, tables=tables, live=is_live))

    def load_table(project, name, **options):
        table = pd.concat(get_table(project.project, name, **options), ignore_index=True)
        if name == "forecasts":
            # Forecasts continue through the period and learn from it.
            table = table[~table["story"].isin(SEALED_STORY_IDS)]
        # These hold the import's own time or number.
        return table.drop(columns=["known_at", "received_at", "import"], errors="ignore")

    def get_differing_tables():
        requests = [(name, {}) for name in TABLE_DESCRIPTIONS]
        requests += [("prices", {"symbols": list(DATASET.stories["symbol"].unique())})]
        requests += [("outcomes", {"story": story_id}) for story_id in SEALED_STORY_IDS[:3]]
        return {
            (name, *options)
            for name, options in requests
            if not pd.DataFrame.equals(*(load_table(project, name, **options) for project in projects))
        }

    exposing_tables = {(name,) for name in ("stories", "outcomes", "prices", "labels", "training-set")}
    assert get_differing_tables() >= exposing_tables | {("prices", "symbols"), ("outcomes", "story")}
    for project in projects:
        seal_period(project.project, "ada", SEAL_DAY, None, None)
        project.run_training()
    assert get_differing_tables() == set()


def test_seal_hides_rulings_annotator_records_and_api_snapshots(make_simulated_project):
    project = make_simulated_project(tables=DATASET.tables)
    story, analyst, api_client = (
        project.get_story(SEALED_STORY_IDS.iloc[0]),
        project.create_client("ada", "analyst"),
        project.create_api_client("ada", "analyst"),
    )
    Outcome.objects.create(project=project.project, story=story, target="label", label="positive", source="ruling")
    project.set_group(quota=0)
    annotator = project.create_client("expert-1", "annotator")
    third_page_url = api_client.client.get(api_client.get("outcomes", limit=50).json()["next"]).json()["next"]

    def get_visibility():
        return [
            b"Ruling from the votes on" in analyst.get(project.get_url(f"stories/{story.pk}/")).content,
            b"MCC is 1 for perfect votes" in annotator.get(project.get_url("record/")).content,
            api_client.client.get(third_page_url).status_code == 200,
        ]

    assert get_visibility() == [True] * 3
    analyst.post(project.get_url("seal/"), SEAL_DATA)
    assert get_visibility() == [False] * 3


def test_resealing_appends_to_log(make_simulated_project, run_queued_jobs):
    project = make_simulated_project(tables=DATASET.tables, trained=False)
    ada, bo, url = (
        project.create_client("ada", "analyst"),
        project.create_client("bo", "analyst"),
        project.get_url("seal/"),
    )
    ada.post(url, SEAL_DATA)
    assert b"would open sealed days" in ada.post(url, SEAL_DATA | {"seal_from": "2030-01-01"}).content
    assert b"no such voter" in ada.post(url, SEAL_DATA | {"primary_voter": "typo"}).content
    assert b"name both" in ada.post(url, SEAL_DATA | {"primary_voter": ""}).content
    bo.post(url, {"action": "unseal"})
    assert b"Nothing is sealed" in bo.post(url, {"action": "unseal"}, follow=True).content
    assert run_queued_jobs() == []
    assert (
        f"on {len(SEALED_STORY_IDS)} stories from {SEAL_DAY}"
        in ada.get(project.get_url("leaderboard/")).content.decode()
    )
    ada.post(url, SEAL_DATA | {"primary_voter": "jury"})
    assert run_queued_jobs() == []
    project.project.refresh_from_db()
    log = project.project.settings.unsealings
    assert [entry.split()[0] for entry in log] == ["sealed", "unsealed", "sealed"]
    assert ["had been shown" in entry for entry in log] == [False, False, True]
    assert not set(project.export_table("outcomes")["story"]) & set(SEALED_STORY_IDS)
    report = ada.get(project.get_url("report.html")).getvalue().decode()
    assert all(entry in report for entry in log) and "unsealed once" in report
    ada.post(project.get_url("report/"), {"action": "bundle"})
    assert "sealed" in run_queued_jobs()[0]


def test_anonymising_renames_log_entries_and_keeps_seal(make_simulated_project, run_queued_jobs):
    project = make_simulated_project(tables=DATASET.tables, trained=False)
    project.create_client("ada", "analyst").post(project.get_url("seal/"), SEAL_DATA)
    project.create_client("sealed", "analyst").post(project.get_url("seal/"), SEAL_DATA | {"primary_voter": "jury"})
    project.create_client("bo", "analyst").post(project.get_url("seal/"), SEAL_DATA)
    assert run_queued_jobs() == []
    for name in ("ada", "sealed", "expert-1"):
        anonymise_voter(project.project.voters.get(name=name))
    assert run_queued_jobs() == []
    project.project.refresh_from_db()
    settings, bo = project.project.settings, project.create_client("bo", "analyst")
    assert settings.sealed and len(settings.unsealings) == 3 and " by bo (" in settings.unsealings[2]
    assert project.project.voters.filter(name=settings.primary_voter).exists()
    for path in ("seal/", "report.html", "models/?version=1"):
        body = bo.get(project.get_url(path)).getvalue().decode()
        assert "by removed-" in body and not re.search(r"by ada|by sealed|expert-1", body)


def test_undated_stories_cannot_be_sealed(make_project):
    project = make_project(story_count=3)
    assert (
        b"published_at"
        in project.create_client().post(project.get_url("seal/"), SEAL_DATA | {"primary_voter": "jury"}).content
    )


def test_bundle_reproduces_site_results(make_simulated_project, run_queued_jobs, tmp_path):
    project = make_simulated_project(models="lr", timezone="America/New_York", delay="2m")
    analyst = project.create_client("ada", "analyst")
    analyst.post(project.get_url("report/"), {"action": "bundle"})
    assert run_queued_jobs() == []
    (file := tmp_path / "bundle.zip").write_bytes(analyst.get(project.get_url("bundle.zip")).getvalue())
    main(["backtest", "--bundle", str(file), "--out", str(tmp_path / "again")])
    for name in ("leaderboard", "forecasts"):
        assert (tmp_path / "again" / f"{name}.csv").read_bytes() == analyst.get(
            project.get_url(f"export/{name}.csv")
        ).getvalue()
    assert zipfile.ZipFile(file).read("leaderboard.csv") == (tmp_path / "again/leaderboard.csv").read_bytes()

    project.import_table("stories", "id,text\nlate,A late story")
    analyst.post(project.get_url("report/"), {"action": "bundle"})
    assert run_queued_jobs() == []
    assert (
        "leaderboard.csv"
        not in zipfile.ZipFile(io.BytesIO(analyst.get(project.get_url("bundle.zip")).getvalue())).namelist()
    )


def test_full_study_runs_without_changing_stored_setting(make_simulated_project, run_queued_jobs):
    project = make_simulated_project(60, rank_features="bow")
    analyst = project.create_client("ada", "analyst")
    assert b"<progress" in analyst.post(project.get_url("report/"), {"action": "study"}, follow=True).content
    assert run_queued_jobs() == []
    assert b"bow does best" in analyst.get(project.get_url("leaderboard/study/")).content
    project.project.refresh_from_db()
    assert project.project.settings.study == "board"


def test_seal_rejects_invalid_primary_test(make_simulated_project):
    project = make_simulated_project(trained=False)
    analyst, url = project.create_client("ada", "analyst"), project.get_url("seal/")
    for overrides, expected_message in [
        ({"primary_voter": "model:svm"}, b"no such voter"),
        ({"primary_target": "3h"}, b"no target 3h"),
        ({"primary_target": "5m"}, b"needs 20 independent blocks of days"),
    ]:
        assert expected_message in analyst.post(url, SEAL_DATA | overrides).content
    project.project.refresh_from_db()
    assert not project.project.settings.sealed
    assert analyst.post(url, SEAL_DATA | {"primary_target": "5m", "seal_from": "2999-01-01"}).status_code == 302


def test_exclusion_changes_exports_but_no_score_on_the_site_or_in_the_bundle(make_simulated_project, run_queued_jobs):
    project = make_simulated_project()
    analyst = project.create_client("ada", "analyst")
    expected = analyst.get(project.get_url("export/leaderboard.csv")).getvalue()
    exclude_voters(project.project, project.project.voters.filter(name="expert-1"))
    assert "expert-1" not in set(project.export_table("votes")["voter"])
    project.run_training()
    assert analyst.get(project.get_url("export/leaderboard.csv")).getvalue() == expected
    analyst.post(project.get_url("report/"), {"action": "bundle"})
    assert run_queued_jobs() == []
    results = backtest(**read_bundle(io.BytesIO(analyst.get(project.get_url("bundle.zip")).getvalue())))
    assert b"".join(write([results.leaderboard])) == expected
    votes = results.run.evidence.votes
    assert {votes.voters[index] for index in votes.voter[votes.is_excluded]} == {"expert-1"}


def test_site_matches_backtest_on_undated_stories_imported_one_label_at_a_time(make_project):
    tables = simulate_sorted_outcomes(101, 200)
    project = make_project(models="none")
    for _, outcomes in tables["outcomes"].groupby("label"):
        project.import_table("stories", pd.DataFrame({"id": outcomes["story"], "text": "-"}))
    for kind, table in tables.items():
        project.import_table(kind, table)
    project.run_training()
    expected = backtest(**tables, models="none").leaderboard
    leaderboard = project.export_table("leaderboard")
    assert leaderboard["voter"].tolist() == expected["voter"].tolist() and set(leaderboard["skill"]) == {"no"}
    assert leaderboard["mcc"].astype(float).tolist() == pytest.approx(expected["mcc"].tolist())
