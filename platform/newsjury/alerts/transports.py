"""Send one message as a signed webhook or as a mail. A failure raises `InputError` with the reason for the log."""

import http.client
import json
import smtplib
import time
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import reverse
from standardwebhooks import Webhook

from newsjury.alerts.models import Delivery, Rule
from newsjury.feeds.http import build_status_error, send_request
from newsjury_ensemble.exceptions import InputError

TIMEOUT_SECONDS = 15.0
CONFIRMATION_TYPE = "confirmation"


class EndpointGoneError(InputError):
    """The receiver answered 410, by which Standard Webhooks asks for no more messages."""


def send_message(rule: Rule, delivery: Delivery) -> None:
    """Send `delivery` to the address of `rule`."""
    data = {"project": rule.project.slug, "rule": rule.pk, **delivery.data}
    if "error" in data and rule.project.settings.sealed:
        # An error about an import or a price source may quote an outcome or a price.
        data["error"] = "The reason is left out while a test period is sealed."
    _send_mail(rule, delivery, data) if rule.is_mail else _send_webhook(rule, delivery, data)


def _send_webhook(rule: Rule, delivery: Delivery, data: dict[str, Any]) -> None:
    body = json.dumps({"type": delivery.type, "timestamp": delivery.created_at.isoformat(), "data": data})
    now = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(rule.secret).sign(delivery.message_id, now, body),
    }
    deadline = time.monotonic() + TIMEOUT_SECONDS
    response = send_request("POST", rule.address, headers, deadline, TIMEOUT_SECONDS, body.encode())
    if response.status == http.client.GONE:
        raise EndpointGoneError(f"{rule} answered 410 Gone.")
    if 300 <= response.status < 400:
        raise InputError(f"{rule} answered {response.status}. Redirects are not followed: give the final address.")
    if not 200 <= response.status < 300:
        raise build_status_error(str(rule), response)


def _to_single_line(value: object) -> str:
    return " ".join("".join(character if character.isprintable() else " " for character in str(value)).split())


def _build_subject(delivery: Delivery) -> str:
    data = delivery.data
    if "story" not in data:
        return f"{delivery.subject} failed" if "error" in data else delivery.subject
    name = f"{(data['symbol'] or data['story'])[:40]}, {data['target']}"
    if "confidence" in data:
        return f"Forecast for {name}: {data['label']} ({data['confidence']:.0%})"
    return f"Outcome for {name}: {data.get('label', 'withdrawn')}"


def _send_mail(rule: Rule, delivery: Delivery, data: dict[str, Any]) -> None:
    if not settings.EMAIL_HOST:
        raise InputError("This site sends no mail. The operator can set NEWSJURY_MAIL.")
    link = settings.PUBLIC_URL + reverse("alert-subscription", args=[rule.secret])
    if delivery.type == CONFIRMATION_TYPE:
        # Anyone's address can be entered, so this mail has no text that an admin chose.
        subject = "Confirm your newsjury alerts"
        body = f"Someone asked to send a project's alerts to this address. To agree, open:\n\n{link}\n"
        body += "\nIf you ignore this mail, you get no alerts.\n"
    else:
        subject = _to_single_line(f"[{rule.project.slug}] {_build_subject(delivery)}")
        fields = {"type": delivery.type, "id": delivery.message_id, **data}
        lines = [f"{name}: {_to_single_line(value)}" for name, value in fields.items() if value not in (None, "")]
        body = "\n".join([subject, "", *lines, "", f"To stop these mails: {link}", ""])
    headers = {
        "Message-ID": f"<{delivery.message_id}@newsjury.invalid>",
        "Auto-Submitted": "auto-generated",
        "List-Unsubscribe": f"<{link}>",
    }
    try:
        EmailMessage(subject, body, to=[rule.address], headers=headers).send()
    except (OSError, ValueError) as error:
        # The server's own text could disclose the operator's account or network to a project's admin.
        code = f" {error.smtp_code}" if isinstance(error, smtplib.SMTPResponseException) else ""
        raise InputError(f"The mail server did not take the message ({type(error).__name__}{code}).") from None
