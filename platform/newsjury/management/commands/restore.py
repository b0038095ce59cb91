import argparse
from pathlib import Path

from newsjury.management.audit import log_and_print
from newsjury.operation.restore import restore_backup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="what newsjury backup wrote, on either database")
    parser.add_argument("--overwrite", action="store_true", help="replace what is here, after backing it up")


def run(args: argparse.Namespace) -> None:
    log_and_print(None, restore_backup(args.file, overwrite=args.overwrite))
