"""Renders the results pages once, in the training job, so that serving them costs the same at any size."""

import json

import pandas as pd

from newsjury.analysis.rendering import stories, voters
from newsjury.analysis.rendering.links import build_links
from newsjury.forecasting import artifacts, signal_records
from newsjury.forecasting.models import Training
from newsjury_annotation.models import Project
from newsjury_ensemble import Results, report, study
from newsjury_ensemble.progress import Progress, scale_progress
from newsjury_ensemble.scoring.seal import mask_sealed_period
from newsjury_ensemble.signals.data import SignalData
from newsjury_ensemble.study.facets import Facets


def render_results(training: Training, results: Results, progress: Progress) -> None:
    """Render the pages, the report and the voter, story and signal data of `results`, and store them in `training`."""
    project, run, leaderboard = training.project, mask_sealed_period(results.run), results.leaderboard
    facets, signal_data, traits = Facets(run.evidence), SignalData(run), _load_voter_traits(project)
    pages = study.pages(run, leaderboard, scale_progress(progress, 0, 0.7), traits, facets, signal_data)
    for page in pages:
        html = report.fragment(page["sections"], build_links(project.slug, page["key"], training.targets), page["key"])
        artifacts.save_file(training, f"page-{page['key']}.html", html.encode())
    titles = {page["key"]: page["title"] for page in pages}
    contents = {"heading": study.build_heading(run.evidence.settings), "pages": titles}
    artifacts.save_file(training, "contents.json", json.dumps(contents).encode())
    artifacts.save_file(training, "report.html", report.render(run, leaderboard, pages=pages).encode())
    voters.save_voter_data(training, run, leaderboard, facets, scale_progress(progress, 0.7, 0.95))
    progress(0.95, "Storing each story's forecasts")
    stories.save_story_data(training, run)
    signal_records.save_records(training, signal_data)


def _load_voter_traits(project: Project) -> pd.DataFrame | None:
    profiles = {name: profile for name, profile in project.voters.values_list("name", "profile") if profile}
    return pd.DataFrame.from_dict(profiles, orient="index") if profiles else None
