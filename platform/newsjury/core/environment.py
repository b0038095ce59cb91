"""Parsing and validation of the environment variables that configure an installation."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import dj_database_url
from platformdirs import user_data_path

from newsjury_ensemble.exceptions import InputError

_PRAGMAS = {
    "journal_mode": "WAL",
    "synchronous": "FULL",
    # On macOS a plain fsync leaves a vote in the drive's cache.
    "fullfsync": "ON",
    "cache_size": -32_000,
    # Otherwise a deleted project's text stays in the file's free pages.
    "secure_delete": "ON",
}
_READ_COMMITTED = 2
"""As in `psycopg.IsolationLevel`, which is slow to import and may not be installed."""


def get_data_directory() -> Path:
    """Return the data directory (`NEWSJURY_HOME`, or the platform's default), and create it if necessary."""
    directory = Path(os.environ.get("NEWSJURY_HOME") or user_data_path("newsjury")).expanduser().resolve()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def require_server_extra(module: str, feature: str) -> None:
    """Raise InputError if `module`, which `feature` needs, is not installed."""
    if find_spec(module) is None:
        raise InputError(f'{feature} needs {module}. In newsjury\'s source directory, run: pip install ".[server]"')


def get_choice(name: str, *choices: str) -> str:
    """Return the environment variable `name`, which must be one of `choices`. The first choice is the default."""
    value = os.environ.get(name, "").lower() or choices[0]
    if value not in choices:
        raise InputError(f"{name} takes one of: {', '.join(choices)}.")
    return value


def get_url(name: str, example: str, *schemes: str) -> str:
    """Return the URL in the environment variable `name`, or "" if it is unset. Its scheme must be in `schemes`."""
    value = os.environ.get(name, "").strip()
    try:
        parts = urlsplit(value)
        is_valid = not value or (parts.scheme in schemes and parts.port != 0)
    except ValueError:
        is_valid = False
    if not is_valid:
        # Never the value, which may contain a password.
        raise InputError(f"{name} should look like {example}, with any special character of a password as %XX.")
    return value


def get_public_url() -> str:
    """Return the scheme and host of `NEWSJURY_URL`, or "" if it is unset."""
    parts = urlsplit(get_url("NEWSJURY_URL", "https://news.example.org", "http", "https").lower())
    if parts.scheme and (not parts.hostname or parts.path.strip("/")):
        raise InputError("NEWSJURY_URL takes a host and no path, such as https://news.example.org.")
    return f"{parts.scheme}://{parts.netloc}" if parts.scheme else ""


def get_redis_url() -> str:
    """Return `REDIS_URL`, or "" if the embedded broker is used."""
    if url := get_url("REDIS_URL", "redis://HOST:6379/0", "redis", "rediss"):
        require_server_extra("redis", "REDIS_URL")
    return url


def get_configured_secret() -> str:
    """Return `NEWSJURY_SECRET`, or "" if it is unset."""
    secret = os.environ.get("NEWSJURY_SECRET", "")
    if 0 < len(secret) < 32:
        raise InputError("NEWSJURY_SECRET needs at least 32 characters. Unset it to have one generated.")
    return secret


def get_job_lease_seconds() -> int:
    """Return `NEWSJURY_JOB_LEASE`: the seconds without a heartbeat after which a job's lease expires."""
    seconds = os.environ.get("NEWSJURY_JOB_LEASE") or "60"
    if not seconds.isdecimal() or not 4 <= int(seconds) <= 86_400:
        raise InputError("NEWSJURY_JOB_LEASE takes whole seconds, from 4 to 86400.")
    return int(seconds)


def get_database_settings(data_directory: Path) -> dict[str, Any]:
    """Return Django's settings for `DATABASE_URL`. The default is an SQLite file in `data_directory`."""
    url = get_url("DATABASE_URL", "postgresql://USER:PASSWORD@HOST/NAME", "postgresql", "postgres", "sqlite")
    config: dict[str, Any] = dict(dj_database_url.parse(url)) if url else {}
    if url.startswith("postgres"):
        require_server_extra("psycopg", "PostgreSQL")
        if not config["NAME"]:
            raise InputError("DATABASE_URL names no database. End it with /NAME.")
        # An unreachable server must cause an error rather than a hang.
        timeouts = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}
        # Whatever the server's default: a transaction that has waited for a lock must see what its holder wrote.
        config["OPTIONS"] = {**timeouts, **config.get("OPTIONS", {}), "isolation_level": _READ_COMMITTED}
        config["ENGINE"] = "newsjury.operation.backends.postgresql"
        return {**config, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
    if config.get("NAME") == ":memory:":
        raise InputError("DATABASE_URL names no file, so no vote would be kept. Write sqlite:////PATH, or unset it.")
    return {
        "ENGINE": "newsjury.operation.backends.sqlite",
        "NAME": config.get("NAME") or data_directory / "newsjury.sqlite3",
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # A deferred transaction fails without waiting if another writer commits before its first write.
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            "init_command": "; ".join(f"PRAGMA {name}={value}" for name, value in _PRAGMAS.items()),
        },
    }


def get_email_settings(public_url: str) -> dict[str, Any]:
    """Return Django's email settings for `NEWSJURY_MAIL` and `public_url`. Without mail, `EMAIL_HOST` is empty."""
    parts = urlsplit(get_url("NEWSJURY_MAIL", "smtp://USER:PASSWORD@HOST:587", "smtp", "smtps"))
    if parts.hostname and not public_url:
        raise InputError("NEWSJURY_MAIL needs NEWSJURY_URL, for the links in its mails.")
    is_implicit_tls = parts.scheme == "smtps"
    return {
        "EMAIL_HOST": parts.hostname or "",
        "EMAIL_PORT": parts.port or (465 if is_implicit_tls else 587),
        "EMAIL_HOST_USER": unquote(parts.username or ""),
        "EMAIL_HOST_PASSWORD": unquote(parts.password or ""),
        "EMAIL_USE_SSL": is_implicit_tls,
        "EMAIL_USE_TLS": not is_implicit_tls and parts.hostname not in ("127.0.0.1", "::1", "localhost"),
        "EMAIL_TIMEOUT": 20,
        "DEFAULT_FROM_EMAIL": os.environ.get("NEWSJURY_MAIL_FROM") or f"newsjury@{urlsplit(public_url).hostname}",
    }
