import argparse

from newsjury.jobs.models import Job
from newsjury.jobs.selectors import get_step
from newsjury.jobs.services import cancel_job
from newsjury.management.audit import log_and_print
from newsjury.management.flags import add_actions
from newsjury.management.terminal import print_message
from newsjury_annotation.services.projects import get_project
from newsjury_ensemble.exceptions import InputError

FINISHED_JOB_COUNT = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    list_help = f"show the unfinished jobs, and the latest {FINISHED_JOB_COUNT} others"
    actions = add_actions(parser, list=list_help, cancel="cancel a queued or running job")
    actions["cancel"].add_argument("id", type=int, help="as `job list` shows it")


def run(args: argparse.Namespace) -> None:
    project = get_project(args.slug)
    if args.action == "list":
        finished_jobs = project.jobs.exclude(finished_at=None)[:FINISHED_JOB_COUNT]
        for line in map(_format_job, [*project.jobs.filter(finished_at=None), *finished_jobs]):
            print(line)
        return
    if (job := project.jobs.filter(pk=args.id).first()) is None:
        raise InputError(f"{project.slug} has no job {args.id}. See: newsjury job list {project.slug}")
    if summary := cancel_job(job):
        log_and_print(project, summary)
    if job.finished_at is None:
        print_message("The job is running, and stops at the end of its current step.")


def _format_job(job: Job) -> str:
    detail = job.error or job.summary if job.finished_at else f"{job.progress:.0%} {get_step(job)}"
    return "\t".join([str(job.pk), job.kind, job.display_state, " ".join(detail.split())])
