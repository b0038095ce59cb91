"""Every job kind and periodic task. Functions are named by dotted path, so a worker imports only those it runs."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from django.core import checks
from django.utils.module_loading import import_string

# Separate queues, so that a training delays neither an import nor a forecast that is due.
QUEUES = ("short", "live", "files", "long")


class JobKind(NamedTuple):
    """`function` is a path under `newsjury`. It takes an `Attempt`, and returns a summary for the user."""

    title: str
    queue: str
    function: str
    is_threaded: bool = False
    """It mostly waits for the network, so it runs on its own thread, and cannot use the text cache."""


# The keys are stored in `Job.kind`, and the API returns them.
JOB_KINDS = {
    "first-files": JobKind("Reading the first files", "files", "transfer.tasks.first_files.process_first_files"),
    "preview": JobKind("Reading files", "files", "transfer.tasks.imports.preview_files"),
    "import": JobKind("Import", "files", "transfer.tasks.imports.import_files"),
    "import-undo": JobKind("Undoing an import", "files", "transfer.tasks.imports.run_undo"),
    "tidy": JobKind("Tidying up after imports", "files", "transfer.tasks.cleanup.clean_up_imports"),
    "poll": JobKind("Polling a feed", "files", "feeds.tasks.poll_feed"),
    "train": JobKind("Retraining", "long", "training.tasks.train_project"),
    "study": JobKind("Full study", "long", "training.tasks.run_full_study"),
    "bundle": JobKind("Making the bundle", "long", "training.tasks.create_bundle"),
    "try-text": JobKind("Scoring a text", "files", "analysis.explanations.tasks.score_text"),
    "model-reasons": JobKind(
        "Explaining the models' votes", "long", "analysis.explanations.tasks.compute_vote_explanations"
    ),
    "explain": JobKind("Explaining the jury's answer", "long", "analysis.explanations.tasks.compute_jury_explanation"),
    "estimate": JobKind("Estimating", "files", "estimates.tasks.compute_estimate"),
    "draw-wave": JobKind("Drawing the sample", "files", "estimates.tasks.draw_next_wave"),
    "model-votes": JobKind("Models' votes on new stories", "live", "live.tasks.model_votes.store_model_votes"),
    "resolve": JobKind("Resolving outcomes", "live", "live.services.resolving.resolve_outcomes"),
    "rescore": JobKind("Rescoring", "long", "live.services.scoring.rescore_ledger"),
    "relearn": JobKind("Relearning the weights", "long", "live.tasks.weights.rebuild_weights"),
    "route": JobKind("Routing", "live", "routing.tasks.route_stories"),
    "llm-try": JobKind("Trying a language model", "live", "llm.tasks.run_trial", is_threaded=True),
    "llm-run": JobKind("Running a language model", "live", "llm.tasks.run_voter", is_threaded=True),
    "llm-live": JobKind("A language model's live votes", "live", "llm.tasks.vote_on_open_stories", is_threaded=True),
    "plan": JobKind("Planning votes", "long", "routing.tasks.build_plan"),
}
# At each tick of the scheduler, a worker of the `short` queue calls these in order with the current time.
PERIODIC_TASKS = (
    "accounts.throttling.delete_expired_attempts",
    "accounts.idempotency.delete_expired_records",
    "projects.services.recompute_stale_quotas",
    "jobs.scheduler.enqueue_scheduled_trainings",
    "jobs.services.recover_jobs",
    "jobs.parallel.delete_orphaned_work",
    "transfer.tasks.cleanup.enqueue_cleanup_jobs",
    "live.tasks.periodic.close_due_stories",
    # Before the next task, which deletes failed jobs.
    "alerts.tasks.collect_alerts",
    "live.tasks.periodic.enqueue_live_jobs",
    "llm.services.jobs.enqueue_live_jobs",
    "routing.services.enqueue_routing_jobs",
    "feeds.tasks.enqueue_due_polls",
    "transfer.snapshots.delete_expired_snapshots",
    "alerts.tasks.delete_expired_deliveries",
    "alerts.tasks.start_senders",
)


def import_task(path: str) -> Callable[..., Any]:
    """Import and return the function at `path`, which is relative to the `newsjury` package."""
    return import_string(f"newsjury.{path}")  # type: ignore[no-any-return]


@checks.register("jobs")
def check_registry(**_: object) -> Iterator[checks.Error]:
    """Yield a system check error for each registered queue or function that does not exist."""
    for name, kind in JOB_KINDS.items():
        if kind.queue not in QUEUES:
            yield checks.Error(f"The job kind {name!r} has the unknown queue {kind.queue!r}.", id="jobs.E001")
    for path in (*(kind.function for kind in JOB_KINDS.values()), *PERIODIC_TASKS):
        try:
            import_task(path)
        except ImportError as error:
            yield checks.Error(f"The task {path!r} cannot be imported: {error}", id="jobs.E002")
