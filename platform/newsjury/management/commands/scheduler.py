import argparse
import signal
import sys
import time

from newsjury.jobs.scheduler import run_scheduler
from newsjury.operation.site_lock import hold_shared_lock


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command has no arguments."""


def run(args: argparse.Namespace) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: sys.exit())
    with hold_shared_lock(), run_scheduler():
        while True:
            time.sleep(3600)
