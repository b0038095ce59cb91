"""Work through a rule's outbox, and record each attempt. A message is marked only after it was sent."""

import logging
import time
from datetime import datetime, timedelta

from django.db.models import F
from django.utils import timezone

from newsjury.alerts.models import Delivery, Rule
from newsjury.feeds.exceptions import RetryLaterError
from newsjury.live.selectors.outcomes import is_outcome_sealed
from newsjury_annotation.db import write_transaction
from newsjury_annotation.models import Story
from newsjury_ensemble.exceptions import InputError

RETRY_DELAYS = [
    timedelta(seconds=5),
    *(timedelta(minutes=minutes) for minutes in (1, 5, 30, 120, 300, 600, 1440, 1440)),
]
LEASE = timedelta(seconds=90)
"""How long a killed sender keeps others from its rule."""
MAX_TURN_SECONDS = 20
"""After this time a sender starts no further message, so that it ends within its lease."""
MAX_MAILS_PER_HOUR = 120
logger = logging.getLogger(__name__)


def cancel_pending_deliveries(rule: Rule, reason: str) -> None:
    """Empty the outbox of `rule`, and log `reason` for each message."""
    pending = rule.deliveries.filter(next_attempt_at__isnull=False)
    pending.update(state=Delivery.State.CANCELLED, next_attempt_at=None, error=reason)


def pause_rule(rule: Rule, reason: str) -> None:
    """Stop `rule` for `reason`, and cancel its waiting messages."""
    with write_transaction():
        rule.pause_reason = reason
        Rule.objects.filter(pk=rule.pk).update(pause_reason=reason)
        cancel_pending_deliveries(rule, reason)


def send_due_deliveries(rule_id: int) -> None:
    """Send the due messages of the rule `rule_id`, oldest first, until one fails. Do nothing if it is locked."""
    lease_end = timezone.now() + LEASE
    if not Rule.objects.filter(pk=rule_id, locked_until__lte=timezone.now()).update(locked_until=lease_end):
        return
    leased_rule, end_time = Rule.objects.filter(pk=rule_id, locked_until=lease_end), time.monotonic() + MAX_TURN_SECONDS
    try:
        # The rule and its project are read for each message, so that a pause or a seal applies at once.
        while time.monotonic() < end_time and (rule := leased_rule.select_related("project").first()):
            due = rule.deliveries.filter(next_attempt_at__lte=timezone.now()).order_by("next_attempt_at", "id")
            if (delivery := due.first()) is None:
                break
            if reason := _get_cancellation_reason(rule, delivery):
                changes = {"state": Delivery.State.CANCELLED, "next_attempt_at": None, "error": reason}
                Delivery.objects.filter(pk=delivery.pk).update(**changes)
            elif rule.is_mail and (allowed_at := _get_next_mail_time(rule)):
                leased_rule.update(locked_until=allowed_at)
            elif attempt_delivery(rule, delivery):
                break
    finally:
        leased_rule.update(locked_until=timezone.now())


def _get_cancellation_reason(rule: Rule, delivery: Delivery) -> str:
    """Return why `delivery` must not be sent after all, or ""."""
    if rule.state != "active":
        return rule.pause_reason or "The address is not confirmed."
    if delivery.story_id is None or delivery.type == "outcome.withdrawn":
        return ""
    if (story := Story.objects.filter(pk=delivery.story_id).included().only("decision_at").first()) is None:
        return "The story was excluded."
    if delivery.type == "outcome.resolved":
        known_at = datetime.fromisoformat(text) if (text := delivery.data["known_at"]) else None
        if is_outcome_sealed(rule.project.settings, story.decision_at, delivery.data["target"], known_at):
            return "The outcome is sealed."
    return ""


def _get_next_mail_time(rule: Rule) -> datetime | None:
    """Return when `rule` may send its next mail, or None if it may now."""
    recent = rule.deliveries.filter(attempted_at__gt=timezone.now() - timedelta(hours=1)).order_by("-attempted_at")
    oldest_time = recent.values_list("attempted_at", flat=True)[MAX_MAILS_PER_HOUR - 1 :].first()
    return oldest_time + timedelta(hours=1) if oldest_time else None


def attempt_delivery(rule: Rule, delivery: Delivery) -> str:
    """Send `delivery` once, store the result, and return the error or "". Only a message in the outbox is retried."""
    # Deferred, since the HTTP client loads the library's tables.
    from newsjury.alerts.transports import EndpointGoneError, send_message

    error: InputError | None = None
    try:
        send_message(rule, delivery)
    except InputError as send_error:
        error = send_error
    except Exception:
        logger.exception("Alert %s could not be sent.", delivery.message_id)
        error = InputError("The attempt failed unexpectedly. See the server's log.")
    now, row, message = timezone.now(), Delivery.objects.filter(pk=delivery.pk), str(error or "").replace("\0", "")
    with write_transaction():
        row.update(attempt_count=F("attempt_count") + 1, attempted_at=now, error=message)
        if error is None:
            row.update(state=Delivery.State.DELIVERED, next_attempt_at=None)
        elif delivery.next_attempt_at and delivery.attempt_count < len(RETRY_DELAYS):
            row.filter(state=Delivery.State.PENDING).update(next_attempt_at=now + RETRY_DELAYS[delivery.attempt_count])
        else:
            row.update(state=Delivery.State.FAILED, next_attempt_at=None)
    if isinstance(error, RetryLaterError):
        Rule.objects.filter(pk=rule.pk).update(locked_until=error.retry_at)
    elif isinstance(error, EndpointGoneError):
        pause_rule(rule, "The receiver answered 410 Gone.")
    return message
