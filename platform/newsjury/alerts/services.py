"""Adding, editing, pausing, testing and removing alert rules. Most functions return a sentence for the audit log."""

from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.utils import timezone

from newsjury.alerts import sending
from newsjury.alerts.events import Cursor, get_current_cursor
from newsjury.alerts.models import EVENT_TITLES, Delivery, Rule, generate_message_id
from newsjury.live.selectors.targets import get_current_targets, get_possible_targets
from newsjury_annotation.db import lock_row, write_transaction
from newsjury_annotation.models import Project, Role, Voter
from newsjury_ensemble.exceptions import InputError

MAX_RULE_COUNT = 20
MAX_SYMBOL_COUNT, MAX_SYMBOL_LENGTH = 5000, 40
MAX_CONFIRMATIONS_PER_PROJECT, MAX_CONFIRMATIONS_PER_ADDRESS = 20, 3
"""In 24 hours."""
MAX_TESTS_PER_MINUTE = 10
RESTORE_REASON = "The site was restored from a backup."


def get_rule_targets(project: Project) -> list[str]:
    """Return the targets that a rule of `project` may name."""
    return get_possible_targets(project.settings, get_current_targets(project))


def _validate_address(rule: Rule) -> None:
    from newsjury.feeds.http import resolve_url

    if not rule.address.isprintable() or " " in rule.address:
        raise InputError.for_field("address", "give one URL or one mail address, without spaces.")
    if not rule.is_mail:
        try:
            resolve_url(rule.address)
        except InputError as error:
            raise InputError.for_field("address", str(error)) from None
        return
    if not settings.EMAIL_HOST:
        raise InputError.for_field("address", "this site sends no mail. The operator can set NEWSJURY_MAIL.")
    try:
        validate_email(rule.address)
    except ValidationError:
        raise InputError.for_field("address", "give one mail address, such as desk@example.org.") from None
    if len(rule.address) > 254 or '"' in rule.address:
        raise InputError.for_field("address", "a mail address has at most 254 characters, and no quotes.")
    if rule.project.members.filter(role=Role.ANNOTATOR, user__email__iexact=rule.address).exists():
        raise InputError.for_field("address", "it belongs to an annotator, who must see no forecast or outcome.")


def _set_filters(
    rule: Rule,
    events: Sequence[str] | None,
    target: str | None,
    confidence: float | None,
    symbols: Sequence[str] | None,
) -> None:
    """Validate and set the filters of `rule` that are not None."""
    if events is not None:
        if not events or not set(events) <= EVENT_TITLES.keys():
            raise InputError.for_field("events", f"choose one or more of: {', '.join(EVENT_TITLES)}.")
        rule.events = [name for name in EVENT_TITLES if name in events]
    if target is not None and target != rule.target:
        if target and target not in (targets := get_rule_targets(rule.project)):
            raise InputError.for_field("target", f"choose one of: {', '.join(targets)}.")
        rule.target = target
    if confidence is not None:
        if not 0 <= confidence <= 1:
            raise InputError.for_field("min_confidence", f"give a probability from 0 to 1, not {confidence:g}.")
        rule.min_confidence = confidence
    if symbols is not None:
        names = sorted({symbol.strip().upper() for symbol in symbols} - {""})
        if len(names) > MAX_SYMBOL_COUNT or any(
            len(name) > MAX_SYMBOL_LENGTH or not name.isprintable() for name in names
        ):
            message = f"give at most {MAX_SYMBOL_COUNT:,}, each of up to {MAX_SYMBOL_LENGTH} printable characters."
            raise InputError.for_field("symbols", message)
        rule.symbols = names


def add_rule(
    project: Project,
    address: str,
    *,
    events: Sequence[str] | None = None,
    target: str | None = None,
    min_confidence: float | None = None,
    symbols: Sequence[str] | None = None,
    created_by: Voter | None = None,
) -> tuple[Rule, str]:
    """Add a rule that sends the `events` of `project` (default: all) from now on to `address`, a URL or a mail address.

    `target`, `min_confidence` and `symbols` filter forecasts and outcomes. An equal rule is returned, not repeated.
    A mail address is sent a link by which its owner confirms it. Returns the rule, and a sentence for the log.
    """
    if not project.live:
        raise InputError(f"Only a live project sends alerts, and {project.slug} is a replay.")
    rule = Rule(project=project, address=address.strip(), events=list(EVENT_TITLES), created_by=created_by)
    _set_filters(rule, events, target, min_confidence, symbols)
    _validate_address(rule)
    rule.secret, rule.is_confirmed = Rule.generate_secret(rule.is_mail), not rule.is_mail
    with write_transaction():
        lock_row(Project, project.pk)
        rules = list(project.alert_rules.all())
        for other in rules:
            if (other.address, other.description) == (rule.address, rule.description):
                return other, f"Alert rule {other.pk} ({other}) already does this, and is {other.state}."
        if len(rules) >= MAX_RULE_COUNT:
            raise InputError(f"A project has at most {MAX_RULE_COUNT} alert rules.")
        rule.save()
        _restart_rule(rule)
        confirmation = _create_direct_message(rule) if rule.is_mail else None
    summary = f"Added alert rule {rule.pk} ({rule})."
    if confirmation:
        error = sending.attempt_delivery(rule, confirmation)
        summary += f" {error} Send a test to try again." if error else " It starts once the mailed link is confirmed."
    return rule, summary


def edit_rule(
    rule: Rule,
    *,
    events: Sequence[str] | None = None,
    target: str | None = None,
    min_confidence: float | None = None,
    symbols: Sequence[str] | None = None,
) -> str:
    """Change the filters of `rule` that are not None. A kind of event that is added starts from now."""
    with write_transaction():
        lock_row(Rule, rule.pk)
        rule.refresh_from_db()
        previous_events = set(rule.events)
        _set_filters(rule, events, target, min_confidence, symbols)
        cursor, current = Cursor(**rule.cursor), get_current_cursor(rule.project)
        rule.cursor = Cursor(
            (cursor if "forecast" in previous_events else current).closed_count,
            (cursor if "outcome" in previous_events else current).resolution_id,
            (cursor if "failure" in previous_events else current).failing_feed_ids,
        )._asdict()
        rule.started_at = rule.started_at if "failure" in previous_events else timezone.now()
        rule.save(update_fields=["events", "target", "min_confidence", "symbols", "cursor", "started_at"])
    return f"Changed alert rule {rule.pk} ({rule}): {rule.description[:300]}."


def _restart_rule(rule: Rule, **changes: object) -> None:
    now, cursor = timezone.now(), get_current_cursor(rule.project)._asdict()
    Rule.objects.filter(pk=rule.pk).update(cursor=cursor, started_at=now, locked_until=now, **changes)
    rule.refresh_from_db()


def set_rule_paused(rule: Rule, is_paused: bool) -> str:
    """Pause `rule` if `is_paused`, else resume it. Nothing that happens during a pause is ever sent."""
    if is_paused:
        sending.pause_rule(rule, "An admin paused the rule.")
    elif rule.pause_reason:
        _restart_rule(rule, pause_reason="")
    return f"{'Paused' if is_paused else 'Resumed'} alert rule {rule.pk} ({rule})."


def set_subscription(rule: Rule, is_confirmed: bool) -> None:
    """Record whether the owner of the mail address of `rule` agrees to its alerts. No admin can overrule that."""
    if is_confirmed != rule.is_confirmed:
        with write_transaction():
            _restart_rule(rule, is_confirmed=is_confirmed)
            sending.cancel_pending_deliveries(rule, "The recipient unsubscribed.")


def remove_rule(rule: Rule) -> str:
    """Delete `rule`, and cancel its waiting messages. Its log stays."""
    summary = f"Removed alert rule {rule.pk} ({rule})."
    with write_transaction():
        sending.pause_rule(rule, "The rule was removed.")
        rule.delete()
    return summary


def pause_restored_rules() -> int:
    """Pause every rule and return their count. A backup's outbox may have been sent, and its stories are overdue."""
    rules = list(Rule.objects.filter(pause_reason=""))
    for rule in rules:
        sending.pause_rule(rule, RESTORE_REASON)
    return len(rules)


def send_test(rule: Rule) -> Delivery:
    """Send a test for `rule` now, without retries, and return its delivery. An unconfirmed address gets its link."""
    with write_transaction():
        lock_row(Project, rule.project_id)
        delivery = _create_direct_message(rule)
    sending.attempt_delivery(rule, delivery)
    delivery.refresh_from_db()
    return delivery


def _create_direct_message(rule: Rule) -> Delivery:
    """Return a new test or confirmation for `rule`, outside the outbox. Raise `InputError` past a rate limit."""
    now, recipient = timezone.now(), str(rule)
    if rule.is_confirmed:
        message_type, subject = "test", "Test"
        recent = Delivery.objects.filter(type=message_type, created_at__gt=now - timedelta(minutes=1))
        if recent.filter(project=rule.project_id).count() >= MAX_TESTS_PER_MINUTE:
            raise InputError(f"A project sends at most {MAX_TESTS_PER_MINUTE} tests a minute. Try again shortly.")
    else:
        message_type, subject = "confirmation", "Request to confirm the address"
        recent = Delivery.objects.filter(type=message_type, created_at__gt=now - timedelta(days=1))
        sent_count = recent.filter(recipient__iexact=recipient).exclude(state=Delivery.State.FAILED).count()
        if sent_count >= MAX_CONFIRMATIONS_PER_ADDRESS:
            raise InputError(f"An address is asked to confirm at most {MAX_CONFIRMATIONS_PER_ADDRESS} times a day.")
        if recent.filter(project=rule.project_id).count() >= MAX_CONFIRMATIONS_PER_PROJECT:
            raise InputError(f"A project sends at most {MAX_CONFIRMATIONS_PER_PROJECT} requests to confirm a day.")
    fields = {"type": message_type, "subject": subject, "recipient": recipient, "created_at": now}
    message_id = generate_message_id()
    return rule.deliveries.create(project=rule.project, message_id=message_id, event_key=message_id, **fields)
