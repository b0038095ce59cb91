import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class IPv6Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6


class FeedRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        with contextlib.suppress(OSError):
            self.server.handle_get(self)

    def send_body(self, body=b"", status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def start_server():
    """Return a factory of loopback servers. Each calls `handle_get(request)` and has `url` and `requests`."""
    servers = []

    def start_loopback_server(handle_get, host="127.0.0.1", tls=None):
        server = (IPv6Server if ":" in host else ThreadingHTTPServer)((host, 0), FeedRequestHandler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle_get, server.requests, server.url = handle_get, [], f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start_loopback_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def run_poll(advance_clock):
    """Return a function that advances the clock, runs the due poll jobs, and returns the refreshed feed."""
    from newsjury.feeds.tasks import enqueue_due_polls
    from newsjury.jobs.models import Job
    from newsjury.jobs.services import run_job

    def run_due_polls(feed, **elapsed):
        enqueue_due_polls(advance_clock(**elapsed))
        for job in Job.objects.filter(state="queued", kind="poll"):
            assert job.queue == "files"
            run_job(job.pk)
        feed.refresh_from_db()
        return feed

    return run_due_polls
