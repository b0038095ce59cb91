import argparse
import sys
from pathlib import Path

from newsjury.transfer.exports import TABLE_DESCRIPTIONS, export_table
from newsjury_annotation.services.exposure import record_command_export
from newsjury_annotation.services.projects import get_project
from newsjury_ensemble.atomic import open_atomic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug")
    parser.add_argument("table", choices=list(TABLE_DESCRIPTIONS))
    parser.add_argument("--format", help="csv, jsonl, parquet or xlsx (default: by the file's ending, else csv)")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")


def run(args: argparse.Namespace) -> None:
    from newsjury_ensemble.tables import FORMATS

    extension = args.output.suffix.lower().removeprefix(".") if args.output else ""
    project = get_project(args.slug)
    chunks = export_table(project, args.table, args.format or (extension if extension in FORMATS else "csv"))
    record_command_export(project, args.table)
    with open_atomic(args.output or sys.stdout.buffer) as file:
        file.writelines(chunks)
