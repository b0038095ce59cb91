import argparse

from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury.jobs.services import run_job_inline
from newsjury.management.terminal import make_progress_printer, print_notes
from newsjury_annotation.services.projects import get_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug")


def run(args: argparse.Namespace) -> None:
    project = get_project(args.slug)
    summary = run_job_inline("train", project, make_progress_printer())
    if training := get_current_training(project):
        print_notes(training.notes)
    print(summary)
