"""URL and IP address validation. No test here opens a connection or makes a DNS query."""

import socket

import pytest

from newsjury.feeds.http import ALLOWLIST_VARIABLE, is_ip_allowed, resolve_url
from newsjury_ensemble.exceptions import InputError

BLOCKED_IP_ADDRESSES = """127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254
100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255
::1 :: fe80::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""


@pytest.fixture(autouse=True)
def _clear_allowed_networks(monkeypatch):
    monkeypatch.delenv(ALLOWLIST_VARIABLE, raising=False)


def test_only_public_ip_addresses_are_allowed():
    assert [address for address in BLOCKED_IP_ADDRESSES.split() if is_ip_allowed(address)] == []
    assert all(map(is_ip_allowed, ["93.184.215.14", "2606:4700::1111", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"]))


def test_allowlist_admits_only_listed_networks(monkeypatch):
    monkeypatch.setenv(ALLOWLIST_VARIABLE, "10.0.0.0/8, ::1")
    allowed = {address for address in BLOCKED_IP_ADDRESSES.split() if is_ip_allowed(address)}
    assert allowed == {"10.0.0.1", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"}
    monkeypatch.setenv(ALLOWLIST_VARIABLE, "yes")
    with pytest.raises(InputError, match="takes addresses or networks"):
        is_ip_allowed("10.0.0.1")


def test_host_with_any_private_ip_is_rejected(monkeypatch):
    address_infos = [(0, 0, 0, "", (ip_address, 0)) for ip_address in ("93.184.215.14", "10.0.0.1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: address_infos)
    with pytest.raises(InputError, match=f"private or loopback.*{ALLOWLIST_VARIABLE}"):
        resolve_url("https://news.test/rss")


@pytest.mark.parametrize(
    "url", ["file:///feed.xml", "ftp://news.test/", "news.test", "http://", "http://a:b/", "http://u:p@news.test/"]
)
def test_invalid_url_is_rejected(url):
    with pytest.raises(InputError, match="An address"):
        resolve_url(url)
