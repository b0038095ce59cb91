import argparse
import sys
from pathlib import Path

from newsjury import startup
from newsjury.management.flags import add_setting_flags, get_setting_overrides
from newsjury.management.terminal import print_message, print_notes
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.settings.reading import ReadSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("slug", nargs="?", help="the project whose programs and text models are tested")
    source.add_argument("--votes", type=Path, metavar="FILE", help="people's and programs' votes; needs no database")
    epsilon_help = "the margin for being cheaper (default: 0.2 for the group expert, 0.15 for trained, else 0.1)"
    parser.add_argument("--epsilon", type=float, metavar="X", help=epsilon_help)
    parser.add_argument("--methods", action="store_true", help="also print each voter's paragraph for a paper")
    add_setting_flags(parser, ReadSettings)


def run(args: argparse.Namespace) -> None:
    from newsjury_ensemble.evidence.reading import read_evidence
    from newsjury_ensemble.scoring.alt_test import build_alt_test_table, run_alt_test
    from newsjury_ensemble.scoring.alt_test_text import describe_result, write_methods_paragraph
    from newsjury_ensemble.tables import write

    if args.votes:
        evidence = read_evidence(None, args.votes, None, None, Settings(**get_setting_overrides(args), mode="replay"))
        print_notes(evidence.notes)
        results = run_alt_test(evidence, epsilon=args.epsilon)
        advice = "Give a program's votes the value `program` in the column `kind`."
    elif get_setting_overrides(args):
        raise InputError("The options for reading files apply only with --votes.")
    else:
        startup.setup_django()
        startup.open_database()
        from newsjury.forecasting.selectors.alt_test import get_alt_test_results
        from newsjury_annotation.services.projects import get_project

        results = get_alt_test_results(get_project(args.slug), args.epsilon)
        advice = f"Add a program's votes, or train the text models: newsjury train {args.slug}"
    if not results:
        raise InputError(f"There is no program or text model to test. {advice}")
    sys.stdout.write(b"".join(write([build_alt_test_table(results)], "csv")).decode("utf-8-sig"))
    sys.stdout.flush()
    for result in results:
        print_message(describe_result(result))
    # The results are sorted with the best first.
    for result in results if args.methods else results[:1]:
        if paragraph := write_methods_paragraph(result):
            print_message(f"\n{paragraph}")
