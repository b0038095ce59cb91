"""Writes what one release stores, from simulated data, for `test_released.py` to open in every later one.

Run it once for each release, with that release installed: `python tests/operation/released/make.py`.
The archive holds a data directory, a backup of it, every table as that release exported it, an annotator's token, and a
pickled `Jury` with its forecast. The projects are a replay, a live one, a routed one and a sealed one.
"""

import json
import lzma
import os
import random
import re
import sqlite3
import tarfile
import tempfile
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

import pandas as pd

output_directory = Path(tempfile.mkdtemp())
os.environ["NEWSJURY_HOME"] = str(output_directory / "home")
now = datetime(2025, 3, 18, 14, tzinfo=UTC)
SETTINGS = {"features": "bow", "models": "lr,nb", "horizons": "5m", "timezone": "America/New_York"}


def import_simulated(project, kind, table, **options):
    from newsjury_annotation.imports import import_table

    import_table(project, kind, table, name=f"simulated {kind}", **options)


def run_training(project):
    from newsjury.jobs.services import run_job_inline

    run_job_inline("train", project, lambda *_: None)


def post_api(project, token, path, **body):
    from django.test import Client

    client = Client(headers={"Authorization": f"Bearer {token}", "Host": "localhost"})
    response = client.post(f"/api/v1/projects/{project.slug}/{path}", body, content_type="application/json")
    assert response.status_code == 200, response.content
    return response.json()


def run_periodic_tasks():
    from newsjury.jobs.models import Job
    from newsjury.jobs.services import run_job
    from newsjury.live.tasks import periodic
    from newsjury.routing.services import enqueue_routing_jobs

    periodic.close_due_stories(now)
    periodic.enqueue_live_jobs(now)
    enqueue_routing_jobs(now)
    for job in Job.objects.filter(state="queued").order_by("id"):
        run_job(job.pk)


def create_replay_project():
    """Imported and cast votes, a batch that is half done, and a training."""
    from newsjury.jobs.scheduler import set_schedule
    from newsjury_annotation.services import members, projects
    from newsjury_annotation.services.gold import create_gold_story
    from newsjury_ensemble.simulate import newsroom

    project = projects.create_project("replay", "Börse 😀", simulated=True, **SETTINGS)
    projects.save_group(project, "crowd", quota=20, batch_size=6, rest=timedelta(0))
    projects.save_guidelines(project, "Every story here is simulated.")
    for kind, table in newsroom(120, days=3).tables.items():
        import_simulated(project, kind, table)
    token = members.issue_token(members.add_member(project, "ann", "annotator"))
    for story in post_api(project, token, "batches")["stories"][:3]:
        post_api(project, token, "votes", story=story["id"], label="positive")
    create_gold_story(
        project, "Brambling Air cuts its fuel bill", "", "BRMB", "positive", "Lower costs.", practice=False
    )
    run_training(project)
    set_schedule(project, at="06:30", zone="Europe/Paris")
    (output_directory / "token").write_text(token)
    return project


def create_live_project():
    """A trained history, then a ledger whose last story is still open."""
    global now
    from newsjury_annotation.services import members, projects
    from newsjury_ensemble.simulate import newsroom

    dataset = newsroom(100, seed=1, days=3)
    prices, history, today = dataset.prices, dataset.stories[:88], dataset.stories[88:]
    now = prices_until = today["published_at"].iloc[0].to_pydatetime()
    project = projects.create_project("live", live=True, simulated=True, delay="20s", **SETTINGS)
    projects.save_group(project, "crowd", rest=timedelta(0))
    import_simulated(project, "stories", history)
    import_simulated(project, "prices", prices[prices["timestamp"] <= now])
    import_simulated(project, "outcomes", dataset.outcomes[:88])
    run_training(project)
    token = members.issue_token(members.add_member(project, "bob", "annotator"))
    for row, story in today.iterrows():
        now = max(now, story["published_at"].to_pydatetime())
        if len(bars := prices[(prices["timestamp"] > prices_until) & (prices["timestamp"] <= now)]):
            import_simulated(project, "prices", bars)
        prices_until = now
        import_simulated(project, "stories", today.loc[[row]], arriving=True)
        run_periodic_tasks()
        post_api(project, token, "batches")
        post_api(project, token, "votes", story=story["id"], label=dataset.outcomes["label"][row])
        if row != today.index[-1]:
            now += timedelta(seconds=21)
            run_periodic_tasks()
            import_simulated(project, "outcomes", dataset.outcomes.loc[[row]])
        if row == today.index[6]:
            run_training(project)
    run_periodic_tasks()
    return project


def create_routed_project():
    """Three annotators vote while routing is on, so the project has routing caps, savings, audits and a plan."""
    global now
    from newsjury.jobs.services import enqueue_job
    from newsjury_annotation.services import members, projects
    from newsjury_ensemble.simulate import newsroom

    dataset = newsroom(40, seed=2, days=2)
    true_labels = dataset.outcomes.set_index("story")["label"]
    settings = {"features": "bow", "models": "nb", "route": True, "route_confidence": 0.8, "audit_share": 0.2}
    project = projects.create_project("routed", simulated=True, **settings)
    projects.save_group(project, "crowd", quota=3, batch_size=30, rest=timedelta(0), pay=Decimal("0.05"))
    import_simulated(project, "stories", dataset.stories)
    import_simulated(project, "outcomes", dataset.outcomes[:15])
    tokens = [members.issue_token(members.add_member(project, f"rater-{index}", "annotator")) for index in range(3)]
    for token in tokens:
        now += timedelta(seconds=5)
        run_periodic_tasks()
        for story in post_api(project, token, "batches")["stories"]:
            post_api(project, token, "votes", story=story["id"], label=true_labels[story["id"]], seconds=5)
    now += timedelta(seconds=5)
    enqueue_job("plan", project)
    run_periodic_tasks()
    run_training(project)
    return project


def create_sealed_project():
    """A replay whose last five weeks are sealed, and was unsealed once before."""
    from newsjury.analysis import services
    from newsjury_annotation.services import projects
    from newsjury_ensemble.simulate import newsroom

    dataset = newsroom(200, seed=3, days=30)
    project = projects.create_project("sealed", simulated=True, **{**SETTINGS, "models": "nb"})
    # Only the bars near a story, to keep the archive small.
    stories = dataset.stories[["symbol", "published_at"]].sort_values("published_at")
    bars = pd.merge_asof(
        dataset.prices.sort_values("timestamp"),
        stories,
        left_on="timestamp",
        right_on="published_at",
        by="symbol",
        tolerance=pd.Timedelta("10min"),
    )
    for kind, table in {**dataset.tables, "prices": bars.dropna().drop(columns="published_at")}.items():
        import_simulated(project, kind, table)
    seal_from = str(dataset.stories["published_at"].min().date() + timedelta(days=7))
    services.seal_period(project, "boss", seal_from, "5m", "jury")
    services.unseal_period(project, "boss")
    services.seal_period(project, "boss", seal_from, "5m", "jury")
    run_periodic_tasks()
    return project


def pickle_jury():
    """A `Jury` with one prediction still open, and the probabilities that it gives for one more story."""
    from newsjury_ensemble.aggregators import Jury, Vote, save

    rng, jury = random.Random(0), Jury(["yes", "no"])
    for index in range(200):
        outcome, other = rng.sample(["yes", "no"], 2)
        accuracies = {"ann": 0.9, "bob": 0.7, "cy": 0.5}
        votes = {name: outcome if rng.random() < accuracy else other for name, accuracy in accuracies.items()}
        votes["bot"] = Vote(rng.uniform(0, 0.7) + 0.3 * (outcome == "yes"), program=True)
        prediction = jury.predict(votes, models={"svm": rng.uniform(0.1, 0.7) + 0.2 * (outcome == "yes")})
        if index < 199:
            jury.learn(prediction, outcome)
    votes, models = {"ann": "yes", "bob": "no", "cy": "no"}, {"svm": 0.6}
    expected = {"votes": votes, "models": models, "probabilities": jury.preview(votes, models).probabilities}
    (output_directory / "jury.json").write_text(json.dumps(expected))
    save(jury, output_directory / "jury.pickle")
    save((jury, prediction), output_directory / "jury-with-prediction.pickle")


def enqueue_pending_upload(project):
    from django.core.files.base import ContentFile

    from newsjury.transfer.models import ImportFile
    from newsjury.transfer.services import enqueue_file_job

    file = ImportFile.create_from_upload(
        project, ContentFile(b"id,text\nwaiting,Sales rose\n", "more.csv"), kind="stories"
    )
    enqueue_file_job("import", project, [file])


def main():
    from newsjury.startup import open_database

    open_database()
    from django.db import connection
    from django.utils import timezone

    from newsjury.jobs.models import Job
    from newsjury.operation.backup import write_backup
    from newsjury.operation.models import Secret
    from newsjury.transfer.exports import TABLE_DESCRIPTIONS, export_table
    from newsjury_annotation.models import User
    from newsjury_annotation.services.members import add_member

    timezone.now = lambda: now
    User.objects.create_superuser("boss", password="a simulated password")
    for project in (
        first := create_replay_project(),
        create_routed_project(),
        create_sealed_project(),
        create_live_project(),
    ):
        add_member(project, "boss", "admin")
        (output_directory / project.slug).mkdir()
        for name in TABLE_DESCRIPTIONS:
            (output_directory / project.slug / f"{name}.csv").write_bytes(b"".join(export_table(project, name, "csv")))
    enqueue_pending_upload(first)
    pickle_jury()
    assert not Job.objects.exclude(error="").exists()
    # What names this machine or signs sessions, and the megabytes of Plotly's script, stay out of the repository.
    Job.objects.update(worker="")
    Secret.objects.all().delete()
    for report in output_directory.rglob("report.html"):
        content = report.read_bytes()
        stripped = re.sub(rb"(?s)<script.*?</script>", lambda match: match[0] * (len(match[0]) < 10**6), content)
        # The padding keeps the size that the training recorded.
        report.write_bytes(stripped.ljust(len(content)))
    write_backup(output_directory / "backup.zip")
    connection.close()
    sqlite3.connect(output_directory / "home/newsjury.sqlite3").execute("VACUUM").connection.close()
    target = Path(__file__).with_name(f"{version('newsjury')}.tar.xz")
    with tarfile.open(target, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        for name in sorted(path.name for path in output_directory.iterdir()):
            archive.add(
                output_directory / name, name, filter=lambda entry: None if "home/running" in entry.name else entry
            )


if __name__ == "__main__":
    main()
