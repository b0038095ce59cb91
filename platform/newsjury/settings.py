"""Django's settings. Operators set only environment variables: see docs/operating.md."""

import hashlib
import os
import secrets
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import newsjury_annotation
import newsjury_ensemble
from newsjury.core import environment
from newsjury.core.environment import get_data_directory

HOME = get_data_directory()
# `load_secret` replaces a generated key with the one in the database.
SECRET_KEY = environment.get_configured_secret() or secrets.token_urlsafe(50)
PUBLIC_URL = environment.get_public_url()
REDIS_URL = environment.get_redis_url()
JOB_LEASE_SECONDS = environment.get_job_lease_seconds()
globals().update(environment.get_email_settings(PUBLIC_URL))

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "ninja",
    "newsjury_annotation",
    "newsjury.accounts",
    "newsjury.projects",
    "newsjury.jobs",
    "newsjury.transfer",
    "newsjury.forecasting",
    "newsjury.analysis",
    "newsjury.estimates",
    "newsjury.live",
    "newsjury.routing",
    "newsjury.feeds",
    "newsjury.alerts",
    "newsjury.llm",
    "newsjury.operation",
    "newsjury.api",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "newsjury.core.middleware.log_requests",
    "csp.middleware.CSPMiddleware",
    "newsjury.core.middleware.StorageFailureMiddleware",
    "newsjury.accounts.idempotency.IdempotencyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "newsjury.core.middleware.limit_request_size",
    "newsjury.accounts.exposure.record_exposures",
]
ROOT_URLCONF = "newsjury.urls"

DATABASES: dict[str, Any] = {"default": environment.get_database_settings(HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
MEDIA_ROOT, FILE_UPLOAD_PERMISSIONS, FILE_UPLOAD_DIRECTORY_PERMISSIONS = HOME / "files", 0o600, 0o700
# SQLite has one write lock, so storing a large file in it would block votes.
_DISK_STORAGE = "newsjury.operation.disk_storage.DiskStorage"
_DATABASE_STORAGE = "newsjury.operation.database_storage.DatabaseStorage"
STORAGES = {
    "default": {"BACKEND": _DISK_STORAGE if "sqlite" in DATABASES["default"]["ENGINE"] else _DATABASE_STORAGE},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

AUTH_USER_MODEL = "annotation.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"
PASSWORD_RESET_TIMEOUT = 7 * 86_400
PROLIFIC_JWKS_URL = "https://api.prolific.com/.well-known/study/jwks.json"

ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *os.environ.get("NEWSJURY_HOSTS", "").replace(",", " ").split()]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|livez)$"]
    SECURE_HSTS_SECONDS = 31_536_000
    _hsts_scope = environment.get_choice("NEWSJURY_HSTS", "host", "subdomains", "preload")
    SECURE_HSTS_INCLUDE_SUBDOMAINS, SECURE_HSTS_PRELOAD = _hsts_scope != "host", _hsts_scope == "preload"
    # These two checks ask for subdomains and preload, which affect other sites under the same domain.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

_SITE_DIRECTORY = Path(__file__).parent
_LIBRARY_DIRECTORY = Path(newsjury_ensemble.__path__[0])
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_SITE_DIRECTORY / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "newsjury.context_processors.get_navigation_context",
            ]
        },
    }
]
FORM_RENDERER = "newsjury.context_processors.FormRenderer"
FORMAT_MODULE_PATH = "newsjury.formats"
LANGUAGE_CODE, TIME_ZONE = "en", "UTC"

_plotly = distribution("plotly")
STATICFILES_DIRS = [
    _SITE_DIRECTORY / "static",
    _LIBRARY_DIRECTORY / "static",
    ("report", _LIBRARY_DIRECTORY / "report" / "assets"),
    ("plotly", _plotly.locate_file("plotly/package_data")),
]
# The URL contains a hash of the content, so browsers may cache the files indefinitely, with no build step.
_asset_paths = [
    *sorted(_SITE_DIRECTORY.glob("**/static/*/*")),
    *sorted(Path(newsjury_annotation.__path__[0]).glob("static/*/*")),
    *sorted(_LIBRARY_DIRECTORY.glob("static/*/*")),
    *sorted(_LIBRARY_DIRECTORY.glob("report/assets/*")),
]
_asset_digest = hashlib.sha256(b"".join(map(Path.read_bytes, _asset_paths)) + _plotly.version.encode()).hexdigest()
STATIC_URL = f"/static/{_asset_digest[:10]}/"
WHITENOISE_USE_FINDERS, WHITENOISE_MAX_AGE = True, 365 * 86_400

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {"()": "newsjury.core.log.JsonFormatter"},
    },
    "filters": {"paths": {"()": "newsjury.core.log.RedactPathFilter"}},
    "handlers": {
        "console": {
            "class": "logging.StreamHandler",
            "formatter": environment.get_choice("NEWSJURY_LOG_FORMAT", "plain", "json"),
            "filters": ["paths"],
        }
    },
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "newsjury": {"level": environment.get_choice("NEWSJURY_LOG_LEVEL", "warning", "info", "error").upper()},
        "gunicorn.error": {"level": "WARNING", "handlers": [], "propagate": True},
        **{name: {"level": "ERROR", "handlers": []} for name in ("django", "waitress.queue", "gunicorn.access")},
    },
}
