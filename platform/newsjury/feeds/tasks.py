"""The periodic task and the job that poll feeds."""

from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.module_loading import import_string

from newsjury.feeds.exceptions import RetryLaterError
from newsjury.feeds.models import Feed
from newsjury.feeds.services import require_yfinance
from newsjury.jobs.attempt import Attempt, AttemptSupersededError
from newsjury.jobs.services import enqueue_job
from newsjury_ensemble.exceptions import InputError

MAX_BACKOFF = timedelta(hours=1)
FINISHED_JOB_RETENTION = timedelta(minutes=1)
"""How long a finished poll's job is kept, for a page that tracks its progress."""


def enqueue_due_polls(now: datetime) -> None:
    """Enqueue a job for each feed that is due at `now`. This runs on the `short` queue, so it makes no request."""
    for feed in Feed.objects.filter(next_at__lte=now).exclude(retry_at__gt=now).select_related("project"):
        if Feed.objects.filter(pk=feed.pk, next_at=feed.next_at).update(next_at=now + feed.every):
            enqueue_job("poll", feed.project, feed=feed.pk)


def poll_feed(attempt: Attempt) -> str:
    """Poll one feed, and store the outcome and the next poll time on its row, with exponential backoff."""
    # The feed's row records its last poll, and finished poll jobs would crowd out all others in the job list.
    attempt.project.jobs.filter(kind="poll", finished_at__lt=timezone.now() - FINISHED_JOB_RETENTION).delete()
    feed = attempt.project.feeds.filter(pk=attempt.job.arguments["feed"]).first()
    if feed is None:
        return "The feed was removed."
    if feed.retry_at and feed.retry_at > timezone.now():
        raise InputError(f"{feed} has asked for no requests before {feed.retry_at:%Y-%m-%d %H:%M:%S} UTC.")
    feed.next_at = timezone.now() + feed.every
    feed.error = "The poll failed unexpectedly. See the server's log."
    try:
        if not feed.address:
            require_yfinance()
        # Imported here, so that the `short` queue runs `enqueue_due_polls` without pandas.
        poll = import_string(f"newsjury.feeds.{'news.poll_news' if feed.address else 'prices.poll_prices'}")
        poll(feed, attempt.report_progress)
        feed.error = ""
    except AttemptSupersededError:
        feed.error, feed.summary = "", "The poll was cancelled."
        raise
    except InputError as error:
        feed.error = str(error).replace("\0", "")
        if isinstance(error, RetryLaterError):
            same_host_ids = [other.pk for other in feed.project.feeds.all() if other.host == feed.host]
            Feed.objects.filter(pk__in=same_host_ids).update(retry_at=error.retry_at)
        raise
    finally:
        if feed.error:
            backoff = min(feed.every * 2 ** min(feed.failure_count, 8), MAX_BACKOFF)
            feed.next_at = timezone.now() + max(feed.every, backoff)
        feed.failure_count = feed.failure_count + 1 if feed.error else 0
        fields = ("summary", "notes", "validators", "error", "failure_count", "next_at")
        # The filter discards the result if the feed was edited during the poll.
        Feed.objects.filter(pk=feed.pk, address=feed.address, symbol=feed.symbol, every=feed.every).update(
            polled_at=timezone.now(), **{name: getattr(feed, name) for name in fields}
        )
    return f"{feed}: {feed.summary}"
