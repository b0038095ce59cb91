"""Mail goes only to an address whose owner has agreed."""

import re

import pytest
from django.test import Client

from newsjury.alerts import services
from newsjury_ensemble import InputError


@pytest.fixture(autouse=True)
def configure_mail(settings):
    settings.EMAIL_HOST, settings.PUBLIC_URL = "127.0.0.1", "http://testserver"


def get_link(message):
    return re.search(r"http://testserver(/alerts/\w+/)", message.body)[1]


def test_mail_needs_confirmation_and_can_be_stopped(project, mailoutbox, send_alerts, fail_job, advance_clock):
    rule, _ = services.add_rule(project.project, "desk@example.org")
    link, recipient = get_link(mailoutbox[0]), Client()
    assert rule.secret not in project.create_client().get(project.get_url("alerts/")).text
    assert rule.secret not in project.create_api_client("program", "admin").get("alerts").text
    assert "does not get" in recipient.get(link).text
    for action, expected_count in (("", 1), ("confirm", 2), ("unsubscribe", 2)):
        advance_clock(seconds=1)
        recipient.post(link, {"action": action})
        services.set_rule_paused(rule, False)
        fail_job(project, f"Error after {action}.")
        send_alerts()
        assert len(mailoutbox) == expected_count
    assert mailoutbox[1].to == ["desk@example.org"] and "Error after confirm." in mailoutbox[1].body


def test_confirmation_requests_are_limited(project, mailoutbox):
    for _ in range(services.MAX_CONFIRMATIONS_PER_ADDRESS):
        services.remove_rule(services.add_rule(project.project, "desk@example.org")[0])
    with pytest.raises(InputError, match="3 times a day"):
        services.add_rule(project.project, "DESK@example.org")
    with pytest.raises(InputError, match="20 requests"):
        for index in range(20):
            services.remove_rule(services.add_rule(project.project, f"desk{index}@example.org")[0])
    assert len(mailoutbox) == 20 and not project.project.alert_rules.exists()


def test_story_cannot_add_a_header(project, mailoutbox, close_stories, send_alerts, monkeypatch, advance_clock):
    monkeypatch.setattr("newsjury.alerts.sending.MAX_MAILS_PER_HOUR", 2)
    services.set_subscription(services.add_rule(project.project, "desk@example.org")[0], True)
    close_stories(a="ACME", b="ACME")
    text = "X\r\nBcc: other@example.org\u2028"
    type(project.get_story("a")).objects.update(symbol=text, headline=text)
    send_alerts()
    assert len(mailoutbox) == 2
    advance_clock(minutes=61)
    send_alerts()
    assert len(mailoutbox) == 3
    message = mailoutbox[1].message()
    assert message["Subject"].startswith("[news] Forecast for X Bcc: other@example.org")
    assert "Bcc" not in message and "\nBcc" not in mailoutbox[1].body


def test_rejects_invalid_addresses(project, settings, mailoutbox):
    user = project.add_member("ann").user
    user.email = "ann@example.org"
    user.save()
    for address in ("a@example.org,b@example.org", "a@example.org\nBcc:b@example.org", "a@", "Ann@example.org"):
        with pytest.raises(InputError, match="address: "):
            services.add_rule(project.project, address)
    settings.EMAIL_HOST = ""
    with pytest.raises(InputError, match="NEWSJURY_MAIL"):
        services.add_rule(project.project, "desk@example.org")
    assert mailoutbox == []
