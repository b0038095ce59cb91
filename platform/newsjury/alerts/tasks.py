"""The periodic tasks that fill and empty the outbox.

Messages are sent by one thread per rule, not by jobs. A worker runs one job at a time, so a slow receiver would delay
other work, and a failed job would raise another alert.
"""

import logging
import threading
import time
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import Exists, OuterRef, Q

from newsjury.alerts.events import find_events
from newsjury.alerts.models import Delivery, Rule
from newsjury.alerts.sending import pause_rule, send_due_deliveries
from newsjury_annotation.db import write_transaction
from newsjury_annotation.models import Member, Role, Voter
from newsjury_annotation.services.exposure import record_story_exposure

MAX_COLLECTION_SECONDS = 0.5
"""These tasks share a worker with the closing of stories, so a backlog is read over several ticks."""
MAX_SENDER_COUNT = 24
"""Each thread holds a database connection."""
LOG_RETENTION = timedelta(days=30)
logger = logging.getLogger(__name__)
_senders: dict[int, threading.Thread] = {}


def collect_alerts(now: datetime) -> None:
    """Put each active rule's new events in the outbox. The order is random, so that no rule always waits."""
    end_time = time.monotonic() + MAX_COLLECTION_SECONDS
    _pause_rules_of_former_admins()
    for rule in Rule.objects.filter(pause_reason="", is_confirmed=True).select_related("project").order_by("?"):
        try:
            _collect_rule_alerts(rule, now)
        except Exception:
            logger.exception("The events of alert rule %s could not be read.", rule.pk)
        if time.monotonic() > end_time:
            break


def _pause_rules_of_former_admins() -> None:
    admins = Member.objects.filter(Q(role=Role.ADMIN) | Q(user__is_superuser=True), voter=OuterRef("created_by"))
    for rule in Rule.objects.filter(~Exists(admins), pause_reason="", created_by__isnull=False):
        pause_rule(rule, "The rule's creator is no longer an admin. Remove the rule, and add it again.")


def _collect_rule_alerts(rule: Rule, now: datetime) -> None:
    deliveries, cursor = find_events(rule, now)
    if not deliveries and cursor._asdict() == rule.cursor:
        return
    with write_transaction():
        current_rule = Rule.objects.select_for_update(no_key=True).filter(pk=rule.pk, pause_reason="").first()
        if current_rule is None or current_rule.cursor != rule.cursor:
            return
        Rule.objects.filter(pk=rule.pk).update(cursor=cursor._asdict())
        Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)
        # Whoever made the rule can read what it sends, so their ruling on these stories is no longer blind.
        if story_ids := [row.story_id for row in deliveries if row.story_id and row.type == "forecast.created"]:
            superusers = Voter.objects.filter(project=rule.project_id, member__user__is_superuser=True)
            for voter_id in [rule.created_by_id] if rule.created_by_id else superusers.values_list("id", flat=True):
                record_story_exposure(voter_id, story_ids)


def start_senders(now: datetime) -> list[threading.Thread]:
    """Start and return a thread for each rule that has a message due at `now`, the longest idle first."""
    for rule_id in [rule_id for rule_id, thread in _senders.items() if not thread.is_alive()]:
        del _senders[rule_id]
    has_due_message = Exists(Delivery.objects.filter(rule=OuterRef("pk"), next_attempt_at__lte=now))
    rules = Rule.objects.filter(has_due_message, locked_until__lte=now).exclude(pk__in=list(_senders))
    rule_ids = list(rules.order_by("locked_until").values_list("id", flat=True)[: MAX_SENDER_COUNT - len(_senders)])
    for rule_id in rule_ids:
        _senders[rule_id] = threading.Thread(target=_run_sender, args=[rule_id], name="alerts", daemon=True)
        _senders[rule_id].start()
    return [_senders[rule_id] for rule_id in rule_ids]


def _run_sender(rule_id: int) -> None:
    try:
        send_due_deliveries(rule_id)
    except Exception:
        logger.exception("The sender of alert rule %s failed.", rule_id)
    finally:
        connection.close()


def delete_expired_deliveries(now: datetime) -> None:
    """Delete some of the messages that are older than `LOG_RETENTION` at `now`, and not due later."""
    expired = Delivery.objects.filter(created_at__lt=now - LOG_RETENTION).order_by("created_at")
    if ids := list(expired.exclude(next_attempt_at__gt=now - LOG_RETENTION).values_list("id", flat=True)[:500]):
        Delivery.objects.filter(id__in=ids).delete()
