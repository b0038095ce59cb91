import argparse
import sys

from newsjury_annotation.selectors.imports import get_import, get_import_numbers, get_imports
from newsjury_annotation.services.projects import get_project

MAX_LISTED_IMPORTS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug")
    parser.add_argument("--feeds", action="store_true", help="also list what feeds have imported")
    parser.add_argument("--removed-votes", type=int, metavar="NUMBER", help="write an undone import's votes as CSV")


def run(args: argparse.Namespace) -> None:
    project = get_project(args.slug)
    if args.removed_votes is not None:
        from newsjury_annotation.selectors.vote_history import iter_removed_votes
        from newsjury_ensemble.tables import write

        sys.stdout.buffer.writelines(write(iter_removed_votes(project, get_import(project, args.removed_votes))))
        return
    for record in reversed(get_imports(project, get_import_numbers(project, feeds=args.feeds)[:MAX_LISTED_IMPORTS])):
        summary = record.summary + (" Undone." if record.undone_at else "")
        print(record.number, f"{record.imported_at:%Y-%m-%dT%H:%M:%SZ}", record.name, summary, sep="\t")
