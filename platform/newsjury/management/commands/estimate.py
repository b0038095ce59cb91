import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from newsjury import startup
from newsjury.management.flags import add_setting_flags, get_setting_overrides
from newsjury.management.terminal import print_message, print_notes
from newsjury_ensemble.atomic import open_atomic
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import null_progress
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.settings.project import ProjectSettings
from newsjury_ensemble.settings.reading import ReadSettings

if TYPE_CHECKING:
    from newsjury_annotation.models import Project
    from newsjury_ensemble.estimation import Estimator

_DECIMAL_PLACES = 6


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug", nargs="?", help="a project, in place of files")
    parser.add_argument("--stories", type=Path, metavar="FILE", help="every story of the corpus")
    parser.add_argument("--votes", type=Path, metavar="FILE", help="programs' votes, and people's on the sample")
    parser.add_argument("--outcomes", type=Path, metavar="FILE", help="people's labels of the sample")
    parser.add_argument(
        "--random-sample", action="store_true", help="state that the stories with people's labels were drawn at random"
    )
    parser.add_argument("--by", metavar="COLUMN", help="a story column, topic, symbol, period, or day to year")
    table_flags = parser.add_mutually_exclusive_group()
    table_flags.add_argument("--differences", action="store_true", help="write the differences between the groups")
    table_flags.add_argument(
        "--regression", type=_split_names, metavar="COLUMNS", help="write a logistic regression on these story columns"
    )
    parser.add_argument("--reference", metavar="GROUP", help="the group that others differ from (default: the largest)")
    parser.add_argument("--label", help="the label of the answer, the chart and the regression")
    parser.add_argument(
        "--covariates", type=_split_names, default=[], metavar="COLUMNS", help="story columns that the machine may use"
    )
    parser.add_argument(
        "--full-features", action="store_true", help="give the text model all of --features, not only words (slower)"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also write the chart, as SVG")
    parser.add_argument("--methods", type=Path, metavar="FILE", help="also write the methods paragraph")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: CSV to standard output")
    parser.add_argument("--margin", type=float, help="with SLUG: set the half-width to reach, such as 0.05")
    parser.add_argument("--draw", action="store_true", help="with SLUG: draw the next wave, if the margin needs one")
    add_setting_flags(parser, ProjectSettings, ModelSettings, ReadSettings)


def run(args: argparse.Namespace) -> None:
    if args.reference is not None and not args.differences:
        raise InputError("--reference needs --differences.")
    if args.slug is not None:
        _run_on_project(args)
    elif args.margin is not None or args.draw:
        raise InputError("--margin and --draw need a project: newsjury estimate SLUG.")
    else:
        write_estimates(read_file_estimator(args), args)


def _run_on_project(args: argparse.Namespace) -> None:
    if args.stories or args.votes or args.outcomes or args.random_sample or get_setting_overrides(args):
        raise InputError("A project has its own data, sample and settings. Give either SLUG, or files and settings.")
    startup.setup_django()
    startup.open_database()
    from newsjury.estimates.sample import load_estimator, load_sample
    from newsjury_annotation.services.projects import get_project

    project = get_project(args.slug)
    if args.margin is not None or args.draw:
        _plan_project_sample(project, args)
        return
    if (sample := load_sample(project)).empty:
        raise InputError(
            f"{project.slug} has no random sample, and only labels with known chances correct an estimate. "
            f"Draw one on the Estimates page, or with: newsjury estimate {project.slug} --draw"
        )
    options = {"covariates": args.covariates, "full_features": args.full_features}
    write_estimates(load_estimator(project, sample, **options), args)


def _plan_project_sample(project: "Project", args: argparse.Namespace) -> None:
    """Store the goal in `args`, print its plan and cost, and with `args.draw` draw the wave that the plan needs."""
    from newsjury.estimates import selectors, services
    from newsjury.estimates.models import Estimate
    from newsjury.jobs.services import run_job_inline
    from newsjury.management.audit import log_and_print

    if args.output or args.chart or args.methods or args.differences or args.regression is not None:
        raise InputError("--margin and --draw only plan the sample. Write the estimates in a second command.")
    stored = project.estimates.filter(by=args.by or "").first() or Estimate(by=args.by or "")
    label, margin = args.label or stored.label, stored.margin if args.margin is None else args.margin
    estimate = services.set_goal(project, stored.by, label, margin, stored.reference, stored.regression)
    run_job_inline("estimate", project, null_progress, pk=estimate.pk)
    result = project.estimates.get(pk=estimate.pk).result or {}
    if "error" in result:
        estimate.delete()
        raise InputError(result["error"])
    print_notes(result["notes"])
    print(result["plan"]["message"])
    if (cost := selectors.compute_remaining_cost(project, result))["story_count"]:
        print("Labels still needed: {story_count:,}. Votes: {vote_count:,}. Pay: {pay:,.2f}.".format(**cost))
    if args.draw and (size := selectors.get_due_wave_size(result)):
        wave = selectors.get_wave_state(project).wave_count + 1
        log_and_print(
            project, run_job_inline("draw-wave", project, null_progress, pk=estimate.pk, wave=wave, size=size)
        )


def read_file_estimator(args: argparse.Namespace) -> "Estimator":
    """Return the estimator of the files that `args` names."""
    from newsjury_ensemble.estimation import read_estimator

    if not (args.stories or args.votes):
        raise InputError("Give the corpus with --stories FILE, and people's labels with --outcomes or --votes.")
    options = {"random_sample": args.random_sample, "covariates": args.covariates, "full_features": args.full_features}
    return read_estimator(args.stories, args.votes, args.outcomes, **options, **get_setting_overrides(args))


def write_estimates(estimator: "Estimator", args: argparse.Namespace) -> None:
    """Write the table, the chart and the methods paragraph of `estimator` that `args` asks for."""
    from newsjury_ensemble.estimation import describe_answer, describe_methods, render_chart
    from newsjury_ensemble.tables import FORMATS, write

    label = estimator.labels[estimator.get_label_index(args.label)]
    table = shares = estimator.estimate_shares(args.by)
    if args.differences:
        table = estimator.estimate_differences(args.by, args.reference)
    elif args.regression is not None:
        table = estimator.estimate_regression(args.regression, label)
    extension = args.output.suffix.lower().removeprefix(".") if args.output else ""
    with open_atomic(args.output or sys.stdout.buffer) as file:
        file.writelines(write([table.round(_DECIMAL_PLACES)], extension if extension in FORMATS else "csv"))
        file.flush()
    texts = {args.chart: render_chart(shares, label), args.methods: describe_methods(estimator, args.by) + "\n"}
    for path in filter(None, texts):
        with open_atomic(path) as file:
            file.write(texts[path].encode())
    print_notes(estimator.notes)
    print_message(describe_answer(shares, label))
