"""The listening socket and start-up message of the `serve` and `web` commands."""

import argparse
import socket

from django.conf import settings
from django.db import connection

from newsjury.accounts.services import get_setup_path
from newsjury_ensemble.exceptions import InputError

WILDCARD_HOSTS = ("0.0.0.0", "::")


def add_bind_flags(parser: argparse.ArgumentParser) -> None:
    """Add `--host` and `--port` to `parser`."""
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine can reach")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")


def open_listener(host: str, port: int) -> tuple[socket.socket, str]:
    """Return a socket that listens on `host` and `port`, and the site's URL. Adds the host to `ALLOWED_HOSTS`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Choose another --host or --port.") from None
    hostname = f"[{host}]" if ":" in host else host
    if host in WILDCARD_HOSTS:
        hostname = "[::1]" if ":" in host else "127.0.0.1"
    # Without `PUBLIC_URL`, clients on the network may use any of this machine's names.
    settings.ALLOWED_HOSTS.append("*" if host in WILDCARD_HOSTS and not settings.PUBLIC_URL else hostname)
    return listener, settings.PUBLIC_URL or f"http://{hostname}:{listener.getsockname()[1]}"


def print_startup_message(site_url: str) -> None:
    """Print `site_url`, with the setup link if the site has no admin."""
    if path := get_setup_path():
        print(f"newsjury is running. Open this link to set up the first admin:\n\n    {site_url}{path}\n", flush=True)
    else:
        print(f"newsjury is running at {site_url}/", flush=True)
    connection.close()
