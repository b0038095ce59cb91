import argparse

from newsjury.management.audit import log_and_print
from newsjury.management.flags import add_actions
from newsjury_annotation.services.projects import get_project, save_group
from newsjury_ensemble.durations import format_duration, parse_duration

DURATION_FIELDS = ("rest", "lease_time")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    action = add_actions(parser, set="create or change a group")["set"]
    action.add_argument("group")
    action.add_argument("--votes", dest="quota", type=int, metavar="N", help="votes per story")
    action.add_argument("--batch", dest="batch_size", type=int, metavar="N", help="stories in a batch")
    action.add_argument("--rest", metavar="DURATION", help="rest after a batch, or 0")
    action.add_argument("--lease", dest="lease_time", metavar="DURATION", help="how long an untouched batch is held")
    action.add_argument("--pay", metavar="AMOUNT", help="pay per vote")
    action.add_argument("--budget", metavar="AMOUNT", help="lease nothing past this, or none")


def run(args: argparse.Namespace) -> None:
    project = get_project(args.slug)
    values = {
        name: parse_duration(value) if name in DURATION_FIELDS else None if value == "none" else value
        for name, value in vars(args).items()
        if name not in ("action", "slug", "group") and value is not None
    }
    group = save_group(project, args.group, **values)
    limits = f"votes per story {group.quota}, batches of {group.batch_size}, rest {format_duration(group.rest)}"
    log_and_print(project, f"Group {group.name}: {limits}.")
