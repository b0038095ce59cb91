"""Rate limits on password attempts."""

from datetime import datetime, timedelta
from ipaddress import IPv6Network, ip_address

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from newsjury.accounts.models import SignInAttempt

WINDOW = timedelta(minutes=15)
MAX_PER_USERNAME_AND_IP, MAX_PER_USERNAME, MAX_PER_IP = 5, 50, 100


def _get_client_ip(request: HttpRequest) -> str:
    # Behind the proxy, the last forwarded address is the one that the proxy itself saw.
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.PUBLIC_URL.startswith("https:") else ""
    try:
        client_ip = ip_address(forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return ""
    if client_ip.version == 4:
        return str(client_ip)
    # One subscriber has a whole /64.
    return str(client_ip.ipv4_mapped or IPv6Network((int(client_ip), 64), strict=False))


def _hash_username(username: str) -> str:
    return salted_hmac("newsjury.throttle", username.casefold(), algorithm="sha256").hexdigest()


def get_client_attempts(request: HttpRequest, username: str) -> QuerySet[SignInAttempt]:
    """Return the attempts for `username` from the IP address of `request`."""
    return SignInAttempt.objects.filter(username_hash=_hash_username(username), ip_address=_get_client_ip(request))


def clear_attempts(username: str) -> None:
    """Delete the attempts for `username` from every IP address, after its password was replaced."""
    SignInAttempt.objects.filter(username_hash=_hash_username(username)).delete()


def register_attempt(request: HttpRequest, username: str) -> bool:
    """Record an attempt for `username` from `request`, and return whether it is within the limits.

    Call it before the password is checked, so that concurrent attempts count too.
    """
    attempts = SignInAttempt.objects.all()
    attempts.filter(created_at__lt=timezone.now() - WINDOW).delete()
    attempt = attempts.create(username_hash=_hash_username(username), ip_address=_get_client_ip(request))
    is_allowed = (
        get_client_attempts(request, username).count() <= MAX_PER_USERNAME_AND_IP
        and attempts.filter(username_hash=attempt.username_hash).count() <= MAX_PER_USERNAME
        and attempts.filter(ip_address=attempt.ip_address).count() <= MAX_PER_IP
    )
    if not is_allowed:
        attempt.delete()
    return is_allowed


def delete_expired_attempts(now: datetime) -> None:
    """Delete the attempts, which hold IP addresses, and the sessions that have expired by `now`."""
    old_attempts = SignInAttempt.objects.filter(created_at__lt=now - WINDOW)
    for expired in (old_attempts, Session.objects.filter(expire_date__lt=now)):
        if expired.exists():
            expired.delete()
