import argparse
import sys
from pathlib import Path

from newsjury.core.text_cache import use_project_cache
from newsjury.forecasting.selectors.trainings import require_training
from newsjury.jobs.services import run_job_inline
from newsjury.management.flags import add_setting_flags, get_setting_overrides
from newsjury.management.terminal import make_progress_printer, print_message, print_notes
from newsjury_annotation.services.projects import get_project
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import ReadSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug")
    # With nargs="*", argparse refuses texts that follow a flag.
    parser.add_argument("texts", nargs="+", metavar="TEXT", help="a story, in quotes").required = False
    parser.add_argument("--stories", type=Path, metavar="FILE", help="a file of stories, as for import")
    parser.add_argument("--target", help="only this one, such as label or 1h")
    parser.add_argument("--format", default="csv", help="of the table on standard output: csv, jsonl, parquet or xlsx")
    add_setting_flags(parser, ReadSettings, exclude=("stamped", "bar_length", "voter_columns"))


def run(args: argparse.Namespace) -> None:
    from newsjury.forecasting import services
    from newsjury_ensemble import tables
    from newsjury_ensemble.learners.persistence import StaleModels
    from newsjury_ensemble.learners.trained import TrainedModels

    if bool(args.texts) == bool(args.stories):
        raise InputError("Give either texts or --stories FILE.")
    project, overrides = get_project(args.slug), get_setting_overrides(args)
    services.require_unsealed(project)
    training = require_training(project)
    if args.target and args.target not in training.targets:
        raise InputError(f"{project.slug} has no target {args.target}. It has: {', '.join(training.targets)}.")
    if args.stories:
        stories = tables.read("stories", args.stories, project.settings.with_overrides(**overrides))
        print_notes(stories.attrs["notes"])
    else:
        stories = services.build_story_table(args.texts, overrides.get("symbol", ""))
    try:
        models = services.load_pickle(training.storage_prefix, TrainedModels)
    except StaleModels:
        print_message("The models were saved before an upgrade, or their file is damaged. Training them again.")
        run_job_inline("train", project, make_progress_printer())
        models = services.load_pickle(require_training(project).storage_prefix, TrainedModels)
    with use_project_cache(project):
        votes, notes = services.predict_stories(project, models, stories)
    if args.target:
        votes = votes[votes["target"] == args.target].dropna(axis="columns", how="all") if len(votes) else votes
    print_notes(notes)
    sys.stdout.buffer.writelines(tables.write([votes], args.format))
