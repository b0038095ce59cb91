"""A loopback receiver of webhooks, and the fixtures of live projects."""

import contextlib
import threading
from http.server import ThreadingHTTPServer

import pytest
from django.utils import timezone
from standardwebhooks import Webhook
from tests.feeds.conftest import FeedRequestHandler
from tests.live.conftest import add_price, add_stories, advance_clock, run_tick

__all__ = ["add_price", "add_stories", "advance_clock", "run_tick"]


class WebhookHandler(FeedRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        with contextlib.suppress(OSError):
            self.server.respond(self)


class Receiver(ThreadingHTTPServer):
    """Stores each request, and answers it by calling `respond`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WebhookHandler)
        self.requests, self.url = [], f"http://127.0.0.1:{self.server_port}/hook?key=URL-KEY"
        self.set_response(204)

    def set_response(self, status, **headers):
        self.respond = lambda request: request.send_body(status=status, **headers)

    def pop_payloads(self, secret):
        """Return the payloads since the last call, each verified with `secret`."""
        requests, self.requests = self.requests, []
        return [Webhook(secret).verify(body, headers) for body, headers in requests]


@pytest.fixture
def start_receiver(monkeypatch):
    monkeypatch.setenv("NEWSJURY_PRIVATE_FEEDS", "127.0.0.1")
    receivers = []

    def start_loopback_receiver():
        receivers.append(receiver := Receiver())
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        return receiver

    yield start_loopback_receiver
    for receiver in receivers:
        receiver.shutdown()
        receiver.server_close()


@pytest.fixture
def receiver(start_receiver):
    return start_receiver()


@pytest.fixture
def send_alerts(caplog):
    """Return a function that collects the new events, and sends the due messages in the test's own thread."""
    from newsjury.alerts.models import Rule
    from newsjury.alerts.sending import send_due_deliveries
    from newsjury.alerts.tasks import collect_alerts

    def collect_and_send():
        for _ in range(2):
            collect_alerts(timezone.now())
        for rule in Rule.objects.all():
            send_due_deliveries(rule.pk)
        assert [record.exc_text for record in caplog.records if record.exc_text] == []

    return collect_and_send


@pytest.fixture
def project(make_project, advance_clock, monkeypatch):
    monkeypatch.setattr("newsjury.alerts.tasks.MAX_COLLECTION_SECONDS", 600)
    return make_project(live=True, delay="1m", horizons="5m")


@pytest.fixture
def fail_job():
    """Return a function that stores a failed job of a project."""

    def create_failed_job(project, error="Out of memory.", kind="train"):
        return project.project.jobs.create(kind=kind, state="failed", error=error, finished_at=timezone.now())

    return create_failed_job


@pytest.fixture
def close_stories(project, add_stories, advance_clock, run_tick):
    """Return a function that adds a story for each key and symbol, votes `positive` on them, and closes them."""
    client = project.create_api_client("ann")

    def add_and_close(**symbols):
        for key, symbol in symbols.items():
            add_stories(project, key, symbol=symbol)
        client.vote_on_batch()
        advance_clock(seconds=61)
        run_tick(["live"])

    return add_and_close
