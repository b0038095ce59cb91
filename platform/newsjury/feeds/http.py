"""Requests to feeds and webhooks, with limits on the duration, the size and the IP addresses that may be contacted."""

import http.client
import os
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import datetime, timedelta
from importlib.metadata import version
from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urljoin

import truststore
from django.utils import timezone
from django.utils.http import parse_http_date_safe
from urllib3.connection import HTTPConnection, HTTPSConnection, port_by_scheme
from urllib3.exceptions import ConnectTimeoutError, HTTPError, NewConnectionError
from urllib3.util import Url, parse_url

from newsjury.feeds.exceptions import RetryLaterError
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables import limits

ALLOWLIST_VARIABLE = "NEWSJURY_PRIVATE_FEEDS"
MAX_URL_LENGTH = 2000
TIMEOUT_SECONDS = 20.0
"""For the whole download, redirects included."""
MAX_REDIRECTS = 5
MAX_RETRY_AFTER = timedelta(days=1)
CONTACT_VARIABLE = "NEWSJURY_CONTACT"
_HEADERS = {
    "Accept": "application/rss+xml, application/atom+xml, application/xml;q=0.9, */*;q=0.5",
    "Accept-Encoding": "gzip",
}
_CONDITIONAL_HEADERS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_NAT64 = ip_network("64:ff9b::/96")
_PUBLIC_V6 = ip_network("2000::/3")
# Azure serves instance configuration from an IP address in a public range.
_AZURE_IP = ip_address("168.63.129.16")


def _get_allowed_networks() -> list[IPv4Network | IPv6Network]:
    networks = os.environ.get(ALLOWLIST_VARIABLE, "").replace(",", " ").split()
    try:
        return [ip_network(network, strict=False) for network in networks]
    except ValueError:
        raise InputError(f"{ALLOWLIST_VARIABLE} takes addresses or networks, such as 10.1.0.0/16,127.0.0.1.") from None


def is_ip_allowed(ip_text: str) -> bool:
    """Return whether the IP address `ip_text` is public, or in a network that the operator allows."""
    address = ip_address(ip_text)
    if address.version == 6:
        embedded_ipv4 = IPv4Address(int(address) & 0xFFFF_FFFF) if address in _NAT64 else None
        address = embedded_ipv4 or address.ipv4_mapped or address.sixtofour or address
    is_public = address.is_global and not address.is_multicast and (address.version == 4 or address in _PUBLIC_V6)
    return (is_public and address != _AZURE_IP) or any(address in network for network in _get_allowed_networks())


def resolve_url(feed_url: str) -> tuple[Url, list[str]]:
    """Validate `feed_url`, and return its parts and its host's IP addresses. Raise `InputError` if one is not allowed.

    Connect to the returned addresses, since a second DNS lookup may give others.
    """
    try:
        url = parse_url(feed_url)
    except ValueError:
        url = Url()
    if url.scheme not in ("http", "https") or not url.host or len(feed_url) > MAX_URL_LENGTH:
        raise InputError(f"An address starts with https:// or http://, up to {MAX_URL_LENGTH:,} characters.")
    if url.auth:
        raise InputError("An address cannot hold a user name or password. A key in its query works.")
    try:
        address_infos = socket.getaddrinfo(url.host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        raise InputError(f"The host {url.host} was not found. Check the address.") from None
    ip_addresses = list(dict.fromkeys(str(entry[4][0]) for entry in address_infos))
    if not all(map(is_ip_allowed, ip_addresses)):
        # The IP addresses of other hosts would disclose the server's network to a project's admin.
        allowed = url.host.strip("[]") if url.host.strip("[]") in ip_addresses else "ITS_IP_ADDRESSES"
        raise InputError(
            f"{url.host} is a private or loopback address. To allow it, start newsjury again with "
            f"{ALLOWLIST_VARIABLE}={'127.0.0.1,::1' if url.host == 'localhost' else allowed} in its environment."
        )
    return url, ip_addresses


class FeedResponse(NamedTuple):
    """An HTTP response with its decompressed body."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def validators(self) -> dict[str, str]:
        """The request headers that make the next request conditional."""
        headers = {name: self.headers.get(source, "") for source, name in _CONDITIONAL_HEADERS.items()}
        return {name: value for name, value in headers.items() if 0 < len(value) < 1000 and value.isprintable()}


def fetch_feed(feed_url: str, validators: Mapping[str, str]) -> FeedResponse:
    """Download `feed_url` with the conditional headers `validators`. Return a 200 or 304, or raise `InputError`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    for _ in range(MAX_REDIRECTS + 1):
        response = send_request("GET", feed_url, {**_HEADERS, **validators}, deadline, TIMEOUT_SECONDS)
        host = parse_url(feed_url).host or ""
        if response.status in (200, 304):
            return response
        if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
            raise build_status_error(host, response)
        try:
            feed_url = urljoin(feed_url, response.headers["Location"])
        except ValueError:
            raise InputError(f"{host} redirects to an invalid URL.") from None
    raise InputError(f"The feed redirects more than {MAX_REDIRECTS} times.")


def send_request(
    method: str,
    address: str,
    headers: Mapping[str, str],
    deadline: float,
    limit_seconds: float,
    body: bytes | None = None,
) -> FeedResponse:
    """Send one request to `address` if it is allowed, and return the response. Only a GET's response body is read.

    Raises `InputError` on a network error, or at the monotonic `deadline`, which messages give as `limit_seconds`.
    """
    url, ip_addresses = resolve_url(address)
    try:
        response = _perform_request(method, url, _open_connection(url, ip_addresses, deadline), headers, body, deadline)
        if time.monotonic() < deadline:
            return response
    except (OSError, HTTPError, http.client.HTTPException) as error:
        if time.monotonic() < deadline:
            raise InputError(f"The connection to {url.host} failed: {_describe_error(error)}") from None
    raise InputError(f"{url.host} took longer than the limit of {limit_seconds:g} seconds.")


def build_status_error(host: str, response: FeedResponse) -> InputError:
    """Return the error for an unsuccessful `response` of `host`: a `RetryLaterError` if it has a Retry-After."""
    message = f"{host} answered {response.status} {http.client.responses.get(response.status, '')}."
    if retry_at := _parse_retry_after(response.headers.get("Retry-After", "").strip()):
        return RetryLaterError(f"{message} It asks to wait until {retry_at:%Y-%m-%d %H:%M:%S} UTC.", retry_at)
    return InputError(message)


def _parse_retry_after(value: str) -> datetime | None:
    """Return the time that `value` names as seconds or as an HTTP date, or None if it is invalid or has passed."""
    now = timezone.now()
    seconds = float(value) if value.isdecimal() else (parse_http_date_safe(value) or 0) - now.timestamp()
    return now + timedelta(seconds=min(seconds, MAX_RETRY_AFTER.total_seconds())) if seconds > 0 else None


def _build_user_agent() -> str:
    """Return the User-Agent header, with the operator's contact, which some publishers require."""
    contact = os.environ.get(CONTACT_VARIABLE, "").strip()
    if not (contact.isascii() and contact.isprintable()):
        raise InputError(f"{CONTACT_VARIABLE} takes one line of ASCII text, such as: Acme Research desk@example.org")
    return f"newsjury/{version('newsjury')}" + (f" ({contact})" if contact else "")


def _describe_error(error: BaseException) -> str:
    error = error.__cause__ or error
    return f"{getattr(error, 'strerror', None) or type(error).__name__}."


def _open_connection(url: Url, ip_addresses: list[str], deadline: float) -> HTTPConnection:
    """Connect to the first of `ip_addresses` that accepts. The certificate must still match the host of `url`."""
    timeout = max(deadline - time.monotonic(), 0.001) / min(len(ip_addresses), 3)
    # Without an explicit port, http.client parses the last group of an IPv6 address as one.
    port = url.port or port_by_scheme[url.scheme or ""]
    connection: HTTPConnection
    if url.scheme == "https":
        # Python's own context reads only OpenSSL's files, which lack the certificates of macOS's keychain.
        tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        connection = HTTPSConnection(ip_addresses[0], port, timeout=timeout, server_hostname=url.host, ssl_context=tls)
    else:
        connection = HTTPConnection(ip_addresses[0], port, timeout=timeout)
    try:
        connection.connect()
    except (NewConnectionError, ConnectTimeoutError):
        if len(ip_addresses) == 1:
            raise
        return _open_connection(url, ip_addresses[1:], deadline)
    connection.timeout = TIMEOUT_SECONDS
    return connection


def _perform_request(
    method: str,
    url: Url,
    connection: HTTPConnection,
    headers: Mapping[str, str],
    request_body: bytes | None,
    deadline: float,
) -> FeedResponse:
    # A socket's timeout restarts with every byte, so a timer enforces the deadline on a slow server.
    watchdog = threading.Timer(deadline - time.monotonic(), _shutdown_socket, [connection.sock])
    watchdog.start()
    try:
        headers = {**headers, "User-Agent": _build_user_agent(), "Host": url.netloc or ""}
        connection.request(method, url.request_uri, request_body, headers=headers, preload_content=False)
        with closing(connection.getresponse()) as response:
            body = response.read(limits.MAX_FEED_BYTES + 1) if (method, response.status) == ("GET", 200) else b""
    finally:
        watchdog.cancel()
        connection.close()
    if len(body) > limits.MAX_FEED_BYTES:
        raise InputError(f"The feed is larger than the limit of {limits.MAX_FEED_BYTES // 1024**2} MB.")
    return FeedResponse(response.status, response.headers, body)


def _shutdown_socket(connection_socket: socket.socket) -> None:
    with suppress(OSError):
        connection_socket.shutdown(socket.SHUT_RDWR)
