"""The tables of a project. Every export, command and API table is read through `get_table`, which applies the seal."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from django.utils.module_loading import import_string

from newsjury_annotation.models import Project

if TYPE_CHECKING:
    import pandas as pd

ADMIN_ONLY_TABLES = {"people"}
TABLE_DESCRIPTIONS = {
    "leaderboard": ("Results", "Every voter's scores for each target, from the latest training."),
    "forecasts": ("Results", "The probabilities that models, groups and ensembles gave each story."),
    "signals": ("Results", "Each voter's signal by date and asset. alphalens reads the Parquet file unchanged."),
    "labels": ("Final labels", "Each story's best label from everything known now, with its confidence and source."),
    "training-set": ("Final labels", "The same labels, with each story's text and other columns."),
    "stories": ("Data", "Without excluded and gold stories."),
    "votes": ("Data", "The votes that count."),
    "crowd-kit": ("Data", "The label votes as task, worker and label, which crowd-kit reads unchanged."),
    "outcomes": ("Data", "Uploaded outcomes, rulings, and the returns that the prices give."),
    "prices": ("Data", "Each bar, stamped with the moment its price was known."),
    "companies": ("Data", "The list that stories' companies are found from."),
    "all-votes": ("Work", "Every stored vote, with its comment and why it does or does not count."),
    "skips": ("Work", "The stories that people skipped, and why."),
    "people": ("Work", "Each voter's work, pay and profile."),
}
"""The section and description of each table on the export page."""

# Loaders are imported on first use, so that the site and the command line start without pandas.
_COMPUTED_TABLES = ("leaderboard", "forecasts", "outcomes", "crowd-kit")
_LOADERS = {
    **{name: f"newsjury_annotation.selectors.exports.export_{name}" for name in ("stories", "skips", "people")},
    **{name: f"newsjury_annotation.selectors.dataframes.iter_{name}" for name in ("votes", "prices", "companies")},
    **{name: f"newsjury.transfer.computed_tables.export_{name.replace('-', '_')}" for name in _COMPUTED_TABLES},
    "all-votes": "newsjury_annotation.selectors.vote_history.iter_all_votes",
    "signals": "newsjury.forecasting.signal_records.iter_signals",
    "labels": "newsjury.forecasting.final_labels.iter_labels",
    "training-set": "newsjury.forecasting.final_labels.iter_training_set",
}
# The other tables hold no outcome or price, except the final labels and signals, which omit a sealed period.
_SEALED_TABLES = ("stories", "prices", "outcomes", "leaderboard")


def get_table(project: Project, name: str, **options: Any) -> Iterator["pd.DataFrame"]:
    """Return the table `name` of `project` as frames, without the data of a sealed period.

    `options` let a loader skip rows that the caller does not need: `symbols` for prices, `story` for outcomes.
    """
    is_sealed = name in _SEALED_TABLES and project.settings.sealed
    load = import_string(f"newsjury.transfer.sealed_tables.export_{name}" if is_sealed else _LOADERS[name])
    frames = iter(load(project, **options))
    # Load the first frame now, so that an `InputError` precedes any output.
    return chain([next(frames)], frames)


def export_table(project: Project, name: str, format: str) -> Iterator[bytes]:
    """Return the table `name` of `project` as the chunks of a file in `format`."""
    from newsjury_ensemble.tables import write

    if (name, format) == ("signals", "parquet"):
        from newsjury.forecasting.signal_records import load_signal_table

        # alphalens needs the pandas index and dates without a time zone, which `write` does not keep.
        return iter([load_signal_table(project).to_parquet()])
    return write(get_table(project, name), format)
