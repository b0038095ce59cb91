import re
import threading

import pytest
from django.test import Client

from newsjury.accounts import throttling
from newsjury.accounts.services import get_setup_path
from newsjury_annotation.models import User
from newsjury_annotation.services.members import create_password_link

PASSWORD = "a long enough phrase"
NEW_PASSWORD_DATA = {"new_password1": "another long phrase", "new_password2": "another long phrase"}


@pytest.fixture
def user(db):
    return User.objects.create_user("ann", password=PASSWORD)


def sign_in(password, ip_address="192.0.2.1", name="ann", **headers):
    return Client(REMOTE_ADDR=ip_address, headers=headers).post("/login/", {"username": name, "password": password})


def test_sign_in_throttle_does_not_block_other_ip_addresses(user, advance_clock):
    assert [sign_in("guess", name=name).status_code for name in ["ann", "ANN"] * 3] == [200] * 5 + [429]
    assert sign_in(PASSWORD).status_code == 429
    assert sign_in(PASSWORD, X_Forwarded_For="192.0.2.9").status_code == 429
    assert sign_in(PASSWORD, "192.0.2.2").status_code == 302
    throttling.delete_expired_attempts(advance_clock(minutes=16))
    assert not throttling.SignInAttempt.objects.exists()
    assert sign_in(PASSWORD).status_code == 302


def test_ipv6_network_is_throttled_as_one_client(user):
    assert [sign_in("guess", f"2001:db8::{index}").status_code for index in range(6)][-1] == 429


def test_throttle_uses_last_forwarded_ip_behind_proxy(user, settings):
    settings.PUBLIC_URL = "https://news.example.org"
    for index in range(6):
        response = sign_in("guess", X_Forwarded_For=f"192.0.2.{index}, 198.51.100.1")
    assert (response.status_code, sign_in(PASSWORD, X_Forwarded_For="198.51.100.2").status_code) == (429, 302)


def test_setup_link_creates_only_one_admin(db, client):
    path, form = get_setup_path(), {"password1": PASSWORD, "password2": PASSWORD}
    assert client.post("/setup/wrong/", {"username": "eve", **form}).status_code >= 400
    assert client.post(path, {"username": "boss", **form}).status_code == 302
    assert Client().post(path, {"username": "eve", **form}).status_code >= 400
    assert list(User.objects.values_list("username", "is_superuser")) == [("boss", True)]


def test_password_link_is_single_use_and_ends_other_sessions(user, client):
    client.force_login(user)
    link = create_password_link(User.objects.get())
    assert [Client().post(link, NEW_PASSWORD_DATA).status_code == 302 for _ in range(2)] == [True, False]
    assert client.get("/password/").status_code == 302


def test_password_link_is_sent_only_to_stored_email(user, client, settings, mailoutbox):
    assert b"admin for a link" in client.get("/password/forgotten/").content
    settings.EMAIL_HOST, settings.PUBLIC_URL = "mail.example.org", "http://news.example.org"
    client.force_login(user)
    for email, password in (("ann@example.org", PASSWORD), ("eve@example.org", "guess")):
        client.post("/password/address/", {"email": email, "password": password})
    responses = [Client().post("/password/forgotten/", {"username": name}) for name in ("Ann", "nobody")]
    assert [response.status_code for response in responses] == [302, 302]
    for thread in threading.enumerate():
        if thread.name == "mail":
            thread.join()
    [mail] = mailoutbox
    assert mail.to == ["ann@example.org"]
    assert (
        Client().post(re.search(r"http://news\.example\.org(\S+)", mail.body)[1], NEW_PASSWORD_DATA).status_code == 302
    )
