import argparse
from pathlib import Path

from newsjury.management.audit import log_command
from newsjury.management.flags import add_setting_flags, get_setting_overrides
from newsjury.management.terminal import make_progress_printer, print_message, print_notes
from newsjury.transfer.models import IMPORT_ORDER
from newsjury.transfer.services import describe_import
from newsjury_annotation.services.projects import get_project
from newsjury_ensemble.settings import ReadSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug")
    parser.add_argument("table", choices=IMPORT_ORDER)
    parser.add_argument("file", type=Path)
    parser.add_argument("--timezone", default=argparse.SUPPRESS, help="zone of naive times (default: the project's)")
    parser.add_argument("--exchange", default=argparse.SUPPRESS, help="calendar of daily bars (default: the project's)")
    parser.add_argument("--replace", action="store_true", help="correct stored rows that differ, keeping their history")
    parser.add_argument("--dry-run", action="store_true", help="check the file and print the summary, storing nothing")
    add_setting_flags(parser, ReadSettings)


def run(args: argparse.Namespace) -> None:
    from newsjury_annotation.imports import import_table
    from newsjury_annotation.imports.staging import PendingRows

    project = get_project(args.slug)
    pending_rows = PendingRows() if args.dry_run else None
    options = {"replace": args.replace, "pending": pending_rows, **get_setting_overrides(args)}
    summary = import_table(project, args.table, args.file, progress=make_progress_printer(2), **options)
    if not args.dry_run:
        log_command(project, describe_import(args.file.name, summary))
    for rejection in summary.rejected:
        print_message(f"Rejected: {rejection.message}")
    print_notes(summary.notes)
    print(summary)
