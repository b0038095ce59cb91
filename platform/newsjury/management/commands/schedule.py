import argparse

from newsjury.jobs.scheduler import set_schedule
from newsjury.management.audit import log_and_print
from newsjury_annotation.services.projects import get_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug")
    timing_group = parser.add_mutually_exclusive_group(required=True)
    timing_group.add_argument("--every", metavar="DURATION", default="", help="an interval, such as 6h")
    timing_group.add_argument("--at", metavar="HH:MM", default="", help="a time of day")
    timing_group.add_argument("--off", action="store_true", help="retrain only when asked")
    parser.add_argument("--timezone", default="", help="zone of the time of day (default: the project's)")


def run(args: argparse.Namespace) -> None:
    project = get_project(args.slug)
    log_and_print(project, set_schedule(project, every=args.every, at=args.at, zone=args.timezone))
