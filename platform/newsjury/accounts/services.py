"""The setup link for the first admin, and password links by email."""

import logging
import threading

from django.conf import settings
from django.core.mail import send_mail
from django.urls import reverse
from django.utils.crypto import salted_hmac

from newsjury_annotation.models import User
from newsjury_annotation.services.members import create_password_link

logger = logging.getLogger(__name__)


def _send_password_email(email: str, body: str) -> None:
    try:
        send_mail("Your newsjury password", body, None, [email])
    except (OSError, ValueError) as error:
        logger.error("A password link could not be mailed: %s", type(error).__name__)


def send_password_link(username: str) -> None:
    """Email a password link to `username` from a thread, so that response times do not reveal which names exist."""
    for user in User.objects.filter(username__iexact=username, is_active=True).exclude(email=""):
        # `PUBLIC_URL`, never the request's host, which the client controls.
        body = (
            f"Choose a new password for {user.username} here, once, within a week:\n\n"
            f"{settings.PUBLIC_URL}{create_password_link(user)}\n\nIf you did not ask for this, ignore it.\n"
        )
        threading.Thread(target=_send_password_email, args=(user.email, body), name="mail").start()


def get_setup_token() -> str | None:
    """Return the token of the first admin's setup link, derived from the secret key, or None once an admin exists."""
    if User.objects.filter(is_superuser=True).exists():
        return None
    return salted_hmac("newsjury.setup", "first admin", algorithm="sha256").hexdigest()[:32]


def get_setup_path() -> str | None:
    """Return the path of the first admin's setup link, or None once an admin exists."""
    token = get_setup_token()
    return reverse("setup", args=[token]) if token else None
