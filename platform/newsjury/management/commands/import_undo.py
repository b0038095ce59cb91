import argparse

from newsjury.management.audit import ACTOR
from newsjury.transfer.services import undo_and_log
from newsjury_annotation.selectors.imports import get_import
from newsjury_annotation.services.projects import get_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug")
    parser.add_argument("number", type=int, nargs="?", help="as import-list shows it (default: the latest import)")
    parser.add_argument("--dry-run", action="store_true", help="print what would change, and change nothing")


def run(args: argparse.Namespace) -> None:
    from newsjury_annotation.services.undo import plan_undo

    project = get_project(args.slug)
    if args.dry_run:
        record = get_import(project, args.number)
        lines = plan_undo(project, record).get_lines()
        print(f"Undoing import {record.number} ({record.name}) would give:", *lines, sep="\n")
    else:
        print(undo_and_log(project, args.number, ACTOR))
