import argparse
from pathlib import Path

from newsjury.management.audit import log_and_print
from newsjury.operation.backup import write_backup
from newsjury_ensemble.exceptions import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the zip file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def run(args: argparse.Namespace) -> None:
    if not args.file.parent.is_dir() or (args.file.exists() and not args.file.is_file()):
        raise InputError(f"Cannot write {args.file}. Name a file in a directory that exists.")
    if args.file.exists() and not args.overwrite:
        raise InputError(f"{args.file} exists. Choose another name, or add --overwrite.")
    log_and_print(None, f"Backed up to {args.file}: {write_backup(args.file)}.")
