"""The export tables that come directly from stored rows. Each function returns an iterable of frames."""

from collections.abc import Iterator

import pandas as pd

from newsjury_annotation.models import Lease, Outcome, Project, Story
from newsjury_annotation.selectors import dataframes
from newsjury_annotation.selectors.evidence import resolve_outcomes
from newsjury_annotation.selectors.progress import get_voter_statistics
from newsjury_ensemble import tables
from newsjury_ensemble.durations import LABEL_TARGET

PROFILE_FIELDS = ("age", "gender", "region", "finance")


def export_stories(project: Project) -> Iterator[pd.DataFrame]:
    """Yield the included stories. `label` holds uploaded outcomes without `known_at`, which this table cannot carry."""
    uploaded = Outcome.objects.for_project(project).filter(target=LABEL_TARGET, source="upload")
    outcomes = dataframes.load_outcomes(project, uploaded)
    labels = outcomes[outcomes["known_at"].isna()].set_index("story")["label"]
    stories = Story.objects.for_project(project).included()
    has_arrivals = project.live or stories.filter(received_at__isnull=False).exists()
    internal_columns = ["pk", "sampled", "repeat_of", "roundup"] + ([] if has_arrivals else ["received_at"])
    for page in dataframes.iter_stories(project):
        page = page.drop(columns=internal_columns).assign(label=labels.reindex(page["id"]).fillna("").array)
        yield dataframes.rename_metadata_columns(page)


def export_outcomes(project: Project, story: str | None = None) -> list[pd.DataFrame]:
    """Return the uploaded outcomes, the rulings and the returns from current prices, for `story` or all stories."""
    evidence = resolve_outcomes(project, story)
    return [evidence.outcomes if evidence else tables.create_empty_table("outcomes").drop(columns="line")]


def export_skips(project: Project) -> Iterator[pd.DataFrame]:
    """Yield the skipped leases of `project`, with each reason and comment."""
    leases = Lease.objects.filter(voter__project=project, state=Lease.State.SKIPPED)
    columns = {"story": "story__key", "voter": "voter__name", "reason": "reason", "comment": "comment"}
    return dataframes.iter_frames(leases, {**columns, "skipped_at": "answered_at"})


def export_people(project: Project) -> list[pd.DataFrame]:
    """Return each voter's work statistics, payments and profile."""
    voters = list(project.voters.order_by("name"))
    table = pd.DataFrame(get_voter_statistics(project, voters), columns=None if voters else ["voter"])
    float_dtypes = {name: "float64" for name in ("earned", "paid", "owed", "seconds") if voters}
    profiles = {name: [str((voter.profile or {}).get(name, "")) for voter in voters] for name in PROFILE_FIELDS}
    excluded = ["yes" if voter.excluded else "no" for voter in voters]
    return [table.astype(float_dtypes).assign(excluded=excluded, **profiles)]
