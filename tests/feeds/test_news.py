import gzip
import shutil
import socket
import ssl
import subprocess
import time
from datetime import timedelta

import pytest
from django.utils.http import http_date
from tests.fixtures.sites import wait_until

from newsjury.feeds import http
from newsjury.feeds.http import ALLOWLIST_VARIABLE
from newsjury.feeds.services import subscribe_feed
from newsjury.jobs.models import Job
from newsjury.jobs.services import run_job_inline
from newsjury_annotation.models import Story
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables import limits


def build_rss(**titles):
    date = "<pubDate>Mon, 18 Mar 2024 14:05:00 GMT</pubDate>"
    items = "".join(f"<item><guid>{key}</guid><title>{title}</title>{date}</item>" for key, title in titles.items())
    return f'<?xml version="1.0"?><rss version="2.0"><channel><title>Wire</title>{items}</channel></rss>'.encode()


@pytest.fixture(autouse=True)
def _allow_loopback(monkeypatch):
    monkeypatch.setenv(ALLOWLIST_VARIABLE, "127.0.0.1")


def get_headlines():
    return [story.headline for story in Story.objects.order_by("id")]


def test_due_feed_is_polled_and_only_new_items_are_added(make_project, start_server, run_poll):
    versions = [build_rss(b="Second", a="First")]

    def handle_get(request):
        etag, last_modified = f'"{len(versions)}"', "Mon, 18 Mar 2024 14:05:00 GMT"
        if request.headers["If-None-Match"] == etag:
            return request.send_body(status=304)
        return request.send_body(
            gzip.compress(versions[-1]), ETag=etag, Last_Modified=last_modified, Content_Encoding="gzip"
        )

    project, server = make_project(live=True), start_server(handle_get)
    feed = run_poll(subscribe_feed(project.project, f"{server.url}/rss?key=secret"))
    assert (feed.summary, feed.error) == ("Stories: 2 added, 0 already there.", "")
    run_poll(feed, minutes=4)
    assert len(server.requests) == 1
    assert run_poll(feed, minutes=2).summary == "Unchanged."
    assert server.requests[1].headers["If-Modified-Since"]
    versions.append(build_rss(c="Third", empty="", b="Second, edited"))
    assert run_poll(feed, minutes=6).summary == "Stories: 1 added, 1 already there."
    assert "neither text nor a headline" in feed.notes[-2]
    assert get_headlines() == ["First", "Second", "Third"]
    assert len(project.create_api_client("ann").lease_batch()) == 3
    assert set(project.project.uploads.values_list("from_feed", flat=True)) == {True}
    assert Job.objects.count() == 1 and "secret" not in Job.objects.get().summary


LINK, GUID = "https://wire.example/notices", "urn-uuid-1225c695-cfb8-4ebb"


def build_feed(*items):
    items = "".join(f"<item>{item}<pubDate>Mon, 18 Mar 2024 14:05:00 GMT</pubDate></item>" for item in items)
    return f'<rss version="2.0"><channel><title>Wire</title>{items}</channel></rss>'.encode()


def build_linked_item(title):
    return f"<title>{title}</title><link>{LINK}</link>"


def test_item_is_stored_once_whether_or_not_its_link_is_shared(make_project, start_server, run_poll):
    titles = []
    server = start_server(lambda request: request.send_body(build_feed(*map(build_linked_item, titles))))
    feed = subscribe_feed(make_project(live=True).project, server.url)
    for titles[:] in (["First"], ["Second", "First"], ["Second"], ["Third", "Second"]):
        assert run_poll(feed, minutes=6).error == ""
    assert get_headlines() == ["First", "Second", "Third"]


def test_items_stored_under_ids_of_version_0_2_are_recognised(make_project, start_server, run_poll):
    stocks = "".join(f'<category domain="stock">Paris:{symbol}</category>' for symbol in ("ACM", "BOR"))
    items = [*map(build_linked_item, ["New", "Notice"]), "<title>R&D grows</title>"]
    server = start_server(
        lambda request: request.send_body(build_feed(*items, f"<guid>{GUID}</guid><title>Deal</title>{stocks}"))
    )
    project = make_project(live=True)
    feed = subscribe_feed(project.project, server.url)
    rows = [f"{LINK},Notice,", f"{feed.host}:0123456789abcdef,R&D; grows,", f"{GUID}:ACM,Deal,ACM"]
    project.import_table(
        "stories", "id,headline,symbol,published_at\n" + "".join(f"{row},2024-03-18T14:05Z\n" for row in rows)
    )
    assert run_poll(feed).summary == "Stories: 2 added, 3 already there."
    assert [(story.headline, story.symbol.upper()) for story in Story.objects.order_by("id")[3:]] == [
        ("Deal", "PARIS:BOR"),
        ("New", ""),
    ]


def test_items_of_different_feeds_never_share_an_id(make_project, start_server, run_poll):
    project, shared = make_project(), "urn-uuid-1225c695-cfb8-4ebb"
    for symbol in ("A", "B"):
        server = start_server(
            lambda request, symbol=symbol: request.send_body(build_rss(**{"1": f"From {symbol}", shared: "Both"}))
        )
        run_poll(subscribe_feed(project.project, server.url, symbol=symbol))
    assert get_headlines() == ["Both", "From A", "Both", "From B"]
    assert project.get_story(f"{shared}:B").symbol == "B"


@pytest.mark.parametrize(
    ("title", "encoding", "declared_in"),
    [
        ("Zysk Łódź rośnie", "iso-8859-2", "xml"),
        ("トヨタが増益", "shift_jis", "http"),
        ("Société’s €2bn", "cp1252", ""),
    ],
)
def test_feed_is_decoded_with_declared_encoding(make_project, start_server, run_poll, title, encoding, declared_in):
    declared = f'"1.0" encoding="{encoding if declared_in == "xml" else "ISO-8859-1"}"'
    body = build_rss(a=title).decode().replace('"1.0"', declared).encode(encoding)
    content_type = "text/xml" + f"; charset={encoding}" * (declared_in == "http")
    feed = run_poll(
        subscribe_feed(
            make_project().project, start_server(lambda request: request.send_body(body, Content_Type=content_type)).url
        )
    )
    assert get_headlines() == [title]
    assert "without a symbol, which get no return: 1 of 1" in feed.notes[-1]


def test_empty_feed_is_not_an_error(make_project, start_server, run_poll):
    feed = run_poll(
        subscribe_feed(make_project().project, start_server(lambda request: request.send_body(build_rss())).url)
    )
    assert (feed.error, feed.summary) == ("", "Stories: 0 added, 0 already there.")


def test_ipv6_host_uses_default_port(start_server, monkeypatch):
    try:
        server = start_server(lambda request: request.send_body(b"<rss/>"), "::1")
    except OSError:
        pytest.skip("no IPv6 loopback")
    monkeypatch.setenv(ALLOWLIST_VARIABLE, "::1")
    monkeypatch.setitem(http.port_by_scheme, "http", server.server_port)
    assert http.fetch_feed("http://[::1]/", {}).body == b"<rss/>"


def send_slowly(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\nX-Slow: ")
    for _ in range(2000):
        request.wfile.write(b"x")
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("handle_get", "message"),
    [
        (lambda request: request.send_body(status=404), "answered 404 Not Found"),
        (lambda request: request.send_body(b"<html><body>Sign in</body></html>"), "not an RSS or Atom feed"),
        (lambda request: request.send_body(b"text\nA table\n"), "no RSS or Atom feed"),
        (lambda request: request.send_body(build_rss(a="Cut")[:-20]), "cut short"),
        (lambda request: request.send_body(b"<" * 20_000), "larger than the limit"),
        (
            lambda request: request.send_body(gzip.compress(b"<" * 10**7), Content_Encoding="gzip"),
            "larger than the limit",
        ),
        (lambda request: request.send_body(b"plain", Content_Encoding="gzip"), "connection to 127.0.0.1 failed"),
        (lambda request: request.send_body(status=302, Location="/again"), "redirects more than 5 times"),
        (lambda request: request.send_body(status=302, Location="file:///feed.xml"), "starts with https://"),
        (lambda request: None, "connection to 127.0.0.1 failed"),
        (send_slowly, "took longer than the limit"),
    ],
)
def test_poll_failure_is_displayed(make_project, start_server, run_poll, monkeypatch, handle_get, message):
    monkeypatch.setattr(limits, "MAX_FEED_BYTES", 10_000)
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.3 if handle_get is send_slowly else 60)
    project = make_project()
    run_poll(subscribe_feed(project.project, start_server(handle_get).url))
    assert message in project.create_client().get(project.get_url("feeds/")).text
    assert not Story.objects.exists()


def test_failing_feed_backs_off_until_recovery(make_project, start_server, run_poll):
    server = start_server(
        lambda request: request.send_body(build_rss(a="Back"), status=200 if len(server.requests) > 2 else 500)
    )
    feed = run_poll(subscribe_feed(make_project().project, server.url))
    assert [run_poll(feed, minutes=6).failure_count for _ in range(3)] == [2, 2, 0]
    assert (feed.error, get_headlines()) == ("", ["Back"])


def test_loopback_is_rejected_unless_allowed_even_after_redirect(make_project, start_server, run_poll, monkeypatch):
    project, target_server = make_project(), start_server(lambda request: request.send_body(build_rss(a="Inside")))
    redirect_server = start_server(lambda request: request.send_body(status=301, Location=target_server.url))
    feed = subscribe_feed(project.project, redirect_server.url)
    assert run_poll(feed).summary.startswith("Stories: 1 added")
    # The allowance ends between the two hops, so the second is a loopback address like any other.
    redirect_server.handle_get = lambda request: (
        monkeypatch.delenv(ALLOWLIST_VARIABLE),
        request.send_body(status=301, Location=target_server.url),
    )
    assert "private or loopback" in run_poll(feed, minutes=6).error
    with pytest.raises(InputError, match="private or loopback"):
        subscribe_feed(project.project, target_server.url)
    assert (len(redirect_server.requests), len(target_server.requests)) == (2, 1)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_validated_ip_is_used_and_certificate_must_match_host(start_server, monkeypatch, tmp_path):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=wire"
    )
    subprocess.run([*command.split(), "-addext", "subjectAltName=DNS:wire.test"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    server, resolved_hosts, getaddrinfo = (
        start_server(lambda request: request.send_body(b"<rss/>"), tls=tls),
        [],
        socket.getaddrinfo,
    )
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: resolved_hosts.append(host) or getaddrinfo("127.0.0.1", *a, **k)
    )
    assert http.fetch_feed(f"https://wire.test:{server.server_port}/", {}).body == b"<rss/>"
    assert resolved_hosts == ["wire.test", "127.0.0.1"]
    assert server.requests[0].headers["Host"] == f"wire.test:{server.server_port}"
    with pytest.raises(InputError, match="certificate"):
        http.fetch_feed(f"https://other.test:{server.server_port}/", {})
    # Where OpenSSL's own paths hold no certificates, the operating system's store is found all the same.
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "missing"))
    with pytest.raises(InputError, match="certificate"):
        http.fetch_feed(f"https://wire.test:{server.server_port}/", {})
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [str(tmp_path / "cert")])
    assert http.fetch_feed(f"https://wire.test:{server.server_port}/", {}).body == b"<rss/>"


def test_admin_subscribes_and_unsubscribes_on_page(make_project, start_server):
    project, server = make_project(), start_server(lambda request: request.send_body(build_rss()))
    client, url = project.create_client(), project.get_url("feeds/")
    assert "at most every 30 seconds" in client.post(url, {"action": "news", "address": server.url, "every": "1s"}).text
    client.post(url, {"action": "news", "address": server.url, "every": "2m"})
    feed = project.project.feeds.get()
    assert (feed.every, server.requests) == (timedelta(minutes=2), [])
    assert "Unsubscribed" in client.post(url, {"remove": feed.pk}, follow=True).text
    assert not project.project.feeds.exists()


def test_running_site_polls_feed_added_by_command(site, start_server):
    items = {"a": "First"}
    server = start_server(lambda request: request.send_body(build_rss(**items)))
    site.env[ALLOWLIST_VARIABLE] = "127.0.0.1"
    site.run("project", "create", "news")
    site.run("feed", "add", "news", server.url)
    assert "1 added" in site.run("feed", "poll", "news")
    items["b"] = "Second"
    site.run("feed", "add", "news", server.url, "--every", "1m")
    site.serve()
    wait_until(lambda: len(server.requests) == 2)
    wait_until(lambda: "every 1m\tStories: 1 added, 1 already there." in site.run("feed", "list", "news"))


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_no_feed_of_a_host_is_polled_before_its_retry_after(
    make_project, start_server, run_poll, advance_clock, status, as_date
):
    retry_after = http_date(advance_clock().timestamp() + 7200) if as_date else "7200"
    project, server = (
        make_project().project,
        start_server(lambda request: request.send_body(status=status, Retry_After=retry_after)),
    )
    feed, _ = (subscribe_feed(project, f"{server.url}/{path}") for path in "ab")
    run_poll(feed)
    server.handle_get = lambda request: request.send_body(build_rss(a="Back"))
    run_poll(feed, minutes=119)
    with pytest.raises(InputError, match="asked for no requests before"):
        run_job_inline("poll", project, print, feed=feed.pk)
    assert len(server.requests) == 1
    assert (run_poll(feed, minutes=2).error, len(server.requests)) == ("", 3)


@pytest.mark.parametrize(("value", "expected_hours"), [("soon", None), ("-5", None), ("0", None), ("9" * 400, 24)])
def test_unusable_retry_after_is_ignored_or_capped(
    make_project, start_server, run_poll, advance_clock, value, expected_hours
):
    feed = run_poll(
        subscribe_feed(
            make_project().project, start_server(lambda request: request.send_body(status=429, Retry_After=value)).url
        )
    )
    assert "answered 429" in feed.error
    assert (feed.retry_at and round((feed.retry_at - advance_clock()) / timedelta(hours=1))) == expected_hours


def test_user_agent_names_the_operators_contact(start_server, monkeypatch):
    server = start_server(lambda request: request.send_body(b"<rss/>"))
    monkeypatch.setenv("NEWSJURY_CONTACT", "Acme Research desk@example.org")
    http.fetch_feed(server.url, {})
    assert server.requests[0].headers["User-Agent"].endswith(" (Acme Research desk@example.org)")
    monkeypatch.setenv("NEWSJURY_CONTACT", "Acme\nResearch")
    with pytest.raises(InputError, match="NEWSJURY_CONTACT takes one line"):
        http.fetch_feed(server.url, {})
