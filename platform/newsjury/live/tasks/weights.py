"""The job that applies corrected outcomes to the weights, by replaying the ledger from the latest training."""

import time
from datetime import timedelta

from django.utils import timezone

from newsjury.forecasting.artifacts import enqueue_retraining
from newsjury.jobs.attempt import Attempt
from newsjury.jobs.models import Job
from newsjury.live import state
from newsjury.live.models import Ledger
from newsjury.live.selectors.changes import IDLE_FACTOR, get_ledger, get_unapplied_corrections
from newsjury_annotation.db import lock_row, write_transaction


def rebuild_weights(attempt: Attempt) -> str:
    """Rebuild the weights. They serve only stories that are decided after now, so none of those learns its future."""
    project, started = attempt.project, time.monotonic()
    ledger = get_ledger(project)
    with write_transaction():
        # Resolutions read the clock under this lock, so all that are usable by now are committed.
        lock_row(Ledger, ledger.pk)
        now = timezone.now()
    if project.jobs.filter(kind="train", state=Job.State.RUNNING).exists():
        return "Left to the retraining that is under way."
    live_state = state.load_training_state(project)
    corrections = get_unapplied_corrections(project, now)
    earlier = corrections.filter(story__closed_story__number__lte=live_state.closed_count)
    streams, keys = live_state.streams, earlier.values_list("target", "story")
    needs_retraining = any(target in streams and story_id not in streams[target].pending for target, story_id in keys)
    live_state.valid_from = live_state.corrections_until = now
    live_state.replay_ledger(project)
    state.save_checkpoint(state.build_checkpoint(project, live_state))
    idle_duration = timedelta(seconds=IDLE_FACTOR * (time.monotonic() - started))
    Ledger.objects.filter(pk=ledger.pk).update(rebuild_after=timezone.now() + idle_duration)
    if needs_retraining:
        # The models have learned the wrong outcome too.
        enqueue_retraining(project)
    return "The weights follow the corrected outcomes." + " The models are retrained for older ones." * needs_retraining
