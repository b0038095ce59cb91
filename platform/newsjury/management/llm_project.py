"""The actions of `newsjury llm` on a project's model voters."""

import argparse

from newsjury.jobs.services import run_job_inline
from newsjury.llm.models import VoterVersion
from newsjury.llm.providers import get_providers
from newsjury.llm.selectors import comparison
from newsjury.llm.selectors import versions as selectors
from newsjury.llm.selectors.versions import format_amount
from newsjury.llm.services.jobs import cancel_waiting_jobs, prepare_job, stop_version
from newsjury.llm.services.versions import EDITABLE_FIELDS, remove_version, save_voter
from newsjury.management.audit import log_and_print
from newsjury.management.llm_vote import read_instructions
from newsjury.management.terminal import make_progress_printer, print_message
from newsjury_annotation.models import Project
from newsjury_annotation.services.exposure import record_story_exposure
from newsjury_annotation.services.projects import get_project


def run(args: argparse.Namespace) -> None:
    project = get_project(args.slug)
    if args.action == "list":
        _print_versions(project)
    elif args.action == "add":
        _add_voter(project, args)
    else:
        version = selectors.find_version(project, args.voter, args.version)
        if args.action in selectors.JOB_KINDS_BY_ACTION:
            _run_job(version, selectors.JOB_KINDS_BY_ACTION[args.action], args.budget)
        else:
            log_and_print(project, (stop_version if args.action == "stop" else remove_version)(version))


def _add_voter(project: Project, args: argparse.Namespace) -> None:
    values = {field: value for field in EDITABLE_FIELDS if (value := getattr(args, field)) is not None}
    if args.instructions:
        values["instructions"] = read_instructions(args.instructions)
    elif args.default_prompt:
        values["instructions"] = ""
    version, summary = save_voter(project, args.name, **values)
    log_and_print(project, summary)
    host = get_providers()[version.provider].host
    print_message(f"Nothing is sent to {host} until: newsjury llm try {project.slug} {version.name}")


def _run_job(version: VoterVersion, kind: str, budget: float | None) -> None:
    project = version.project
    cancel_waiting_jobs(version)
    log_and_print(project, prepare_job(version, kind, version.budget if budget is None else budget))
    summary = run_job_inline(kind, project, make_progress_printer(1), version=version.pk)
    version.refresh_from_db()
    if kind == selectors.TRIAL_KIND:
        _print_trial(version)
    print(summary)
    totals = selectors.compute_totals(version)
    for description, count in totals.abstention_rows:
        print(f"Abstained on {count:,}: {description}.")
    if totals.remaining_cost:
        print(f"The other {totals.remaining_count:,} stories would cost about {format_amount(totals.remaining_cost)}.")
    if kind == selectors.RUN_KIND:
        live_note = "While the site runs, it votes on each story that arrives."
        print_message(live_note if project.live else f"For the leaderboard, run: newsjury train {project.slug}")


def _print_trial(version: VoterVersion) -> None:
    rows = comparison.compare_sample(version)
    # A command has no user, so the superusers count as having seen the votes.
    for voter_id in version.project.members.filter(user__is_superuser=True).values_list("voter", flat=True):
        record_story_exposure(voter_id, [row.story.pk for row in rows])
    print("story\tmodel\tpeople\tagrees\trationale")
    for row in rows:
        agreement = "" if row.agrees is None else "yes" if row.agrees else "no"
        reason = row.reply.rationale if row.answer else f"{row.reply.abstention_description}. {row.reply.detail}"
        print("\t".join([" ".join(row.story.key.split()), row.answer, row.people_summary, agreement, reason.strip()]))
    if len(comparisons := comparison.compare_versions(version)) > 1:
        for result in comparisons:
            print(f"{result.version} agrees on {result.agreement_count:,} of the same {result.story_count:,} stories.")


def _print_versions(project: Project) -> None:
    providers = get_providers()
    for version in selectors.get_versions(project):
        totals = selectors.compute_totals(version)
        host = providers[version.provider].host if version.provider in providers else "no such provider"
        columns = [str(version), f"version {version.number}", version.model, f"{version.provider} ({host})"]
        columns += [f"{totals.vote_count:,} votes", f"{totals.remaining_count:,} stories left"]
        columns.append(f"spent {format_amount(version.spent)}" if version.pricing else "no prices")
        if version.votes_on_arrival:
            columns.append(version.live_error or "votes on arrival")
        print("\t".join(columns))
    names = ", ".join(f"{name} ({provider.host})" for name, provider in providers.items())
    print_message(f"Providers: {names or 'none. See docs/language-models.md'}.")
