import argparse
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from django.conf import settings

from newsjury.accounts.services import get_setup_path
from newsjury.core.middleware import MAX_REQUEST_SIZE
from newsjury.demo import create_demo_project
from newsjury.jobs.supervisor import supervise_workers
from newsjury.jobs.supervisor_lock import hold_supervisor_lock
from newsjury.management.server import add_bind_flags, open_listener, print_startup_message
from newsjury.operation.site_lock import hold_shared_lock

_COMPILE_SCRIPT = """
import os, pathlib, sys
from newsjury.jobs.supervisor_lock import exit_with_supervisor
exit_with_supervisor(pathlib.Path(sys.argv[1]))
getattr(os, "nice", id)(19)
from newsjury_ensemble.aggregators import warm_up
warm_up()
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="add a simulated newsroom, if it is not there yet")
    add_bind_flags(parser)


@contextmanager
def _compile_kernels(lock_path: Path) -> Iterator[None]:
    """Compile the aggregators' numba kernels in a child process, while the first admin signs up."""
    command = [sys.executable, "-P", "-c", _COMPILE_SCRIPT, str(lock_path)]
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    threading.Thread(target=child.wait, daemon=True).start()
    try:
        yield
    finally:
        child.kill()
        child.wait()


def run(args: argparse.Namespace) -> None:
    from waitress import create_server

    from newsjury.wsgi import application

    listener, site_url = open_listener(args.host, args.port)
    server = create_server(
        application,
        sockets=[listener],
        threads=8,
        connection_limit=1000,
        asyncore_use_poll=True,
        max_request_body_size=MAX_REQUEST_SIZE,
        # Behind a TLS proxy, Django reads the forwarded headers, which waitress would drop.
        clear_untrusted_proxy_headers=not settings.PUBLIC_URL.startswith("https:"),
    )
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, signal.SIGTERM)
        # Under nohup, SIGHUP stays ignored.
        if name != "SIGHUP" or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: sys.exit())
    if args.demo:
        create_demo_project()
    with (
        hold_shared_lock(),
        hold_supervisor_lock(settings.HOME) as lock_path,
        supervise_workers(lock_path),
        nullcontext() if args.demo or not get_setup_path() else _compile_kernels(lock_path),
    ):
        print_startup_message(site_url)
        server.run()
