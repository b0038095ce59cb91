import argparse
import os
from contextlib import ExitStack
from typing import Any

from django.conf import settings

from newsjury.core.environment import require_server_extra
from newsjury.management.server import add_bind_flags, open_listener, print_startup_message
from newsjury.operation.site_lock import hold_shared_lock
from newsjury_ensemble.exceptions import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bind_flags(parser)
    core_count = min(os.cpu_count() or 1, 8)
    parser.add_argument("--processes", type=int, default=core_count, metavar="N", help="default: one a core, at most 8")
    parser.add_argument("--threads", type=int, default=4, metavar="N", help="in each process (default: 4)")


def run(args: argparse.Namespace) -> None:
    require_server_extra("gunicorn", "newsjury web")
    if min(args.processes, args.threads) < 1:
        raise InputError("--processes and --threads take 1 or more.")
    from gunicorn.app.base import BaseApplication

    from newsjury.wsgi import application

    listener, site_url = open_listener(args.host, args.port)
    worker_resources = ExitStack()
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": args.processes,
        "threads": args.threads,
        "worker_class": "gthread",
        # Longer than a proxy keeps an idle connection, or it would send a vote into one that is closing.
        "keepalive": 130,
        "graceful_timeout": 8,
        "control_socket_disable": True,
        # Only Django decides whether to trust a proxy's headers.
        "secure_scheme_headers": {},
        # In each worker, because a connection must not cross a fork.
        "post_fork": lambda _server, _worker: worker_resources.enter_context(hold_shared_lock()),
        "worker_exit": lambda _server, _worker: worker_resources.close(),
        "logconfig_dict": settings.LOGGING,
    }

    class GunicornApplication(BaseApplication):
        def load_config(self) -> None:
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> Any:
            return application

    print_startup_message(site_url)
    GunicornApplication().run()
