import argparse
from pathlib import Path

from newsjury.core.setting_fields import SETTING_GROUP_TITLES
from newsjury.management.flags import add_setting_flags, get_setting_overrides
from newsjury.management.terminal import make_progress_printer, print_message, print_notes
from newsjury_ensemble.atomic import stage_files

TABLE_NAMES = ("stories", "votes", "prices", "outcomes", "companies")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="directory for the tables and report")
    for table in TABLE_NAMES:
        parser.add_argument(f"--{table}", type=Path, metavar="FILE")
    bundle_flags = parser.add_mutually_exclusive_group()
    bundle_flags.add_argument("--bundle", type=Path, metavar="FILE", help="take the tables and settings from a bundle")
    bundle_flags.add_argument("--save-bundle", action="store_true", help="also write bundle.zip, to repeat this run")
    mode_group = parser.add_mutually_exclusive_group()
    for name, verb in (("replay", "count"), ("live", "drop")):
        help_text = f"{verb} votes cast after their story's decision time"
        mode_group.add_argument(
            f"--{name}", dest="mode", action="store_const", const=name, default=argparse.SUPPRESS, help=help_text
        )
    add_setting_flags(parser, *SETTING_GROUP_TITLES)


def run(args: argparse.Namespace) -> None:
    from newsjury_ensemble import Settings, backtest
    from newsjury_ensemble.study.bundle import read_bundle, write_bundle

    # Created first, so that an unwritable directory fails before the backtest rather than after it.
    is_new_directory = not args.out.exists()
    args.out.mkdir(parents=True, exist_ok=True)
    if is_new_directory:
        args.out.rmdir()
    options = read_bundle(args.bundle) if args.bundle else {}
    options |= {table: file for table in TABLE_NAMES if (file := getattr(args, table))} | get_setting_overrides(args)
    results = backtest(progress=make_progress_printer(1), **options)
    args.out.mkdir(exist_ok=True)
    with stage_files(args.out) as staging_directory:
        results.save(staging_directory)
        if args.save_bundle:
            sources = {table: options.pop(table, None) for table in TABLE_NAMES}
            if sources.pop("companies"):
                # The stories as the backtest used them, with their matched companies.
                sources["stories"] = results.run.evidence.stories.drop(columns=["decision_at", "roundup", "repeat_of"])
            write_bundle(staging_directory / "bundle.zip", sources, Settings(**options), results.leaderboard)
    print_notes(results.notes)
    print_message(f"Wrote the outcomes, forecasts and leaderboard to {args.out}. Open {args.out / 'report.html'}.")
