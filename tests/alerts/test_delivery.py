"""Retries, leases, concurrency and the rules about addresses."""

import threading

import pytest
from django.utils import timezone

from newsjury.alerts import sending, services, tasks
from newsjury.alerts.models import Delivery, Rule
from newsjury.projects.services import delete_project
from newsjury_ensemble import InputError


@pytest.fixture
def rule(project, receiver, fail_job):
    """A rule with one event to send."""
    rule, _ = services.add_rule(project.project, receiver.url)
    fail_job(project)
    return rule


def test_retries_keep_the_id_and_end_without_a_new_alert(rule, receiver, send_alerts, advance_clock):
    receiver.set_response(500)
    send_alerts()
    for attempt_count, delay in enumerate(sending.RETRY_DELAYS, 1):
        advance_clock(seconds=delay.total_seconds() - 1)
        send_alerts()
        assert len(receiver.requests) == attempt_count
        advance_clock(seconds=1)
        send_alerts()
    advance_clock(days=2)
    send_alerts()
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.attempt_count) == ("failed", 10) and "answered 500" in delivery.error
    assert [headers["webhook-id"] for _, headers in receiver.requests] == [delivery.message_id] * 10
    tasks.delete_expired_deliveries(advance_clock(days=20))
    assert Delivery.objects.exists()
    tasks.delete_expired_deliveries(advance_clock(days=10))
    assert not Delivery.objects.exists()


def test_message_of_a_killed_sender_is_sent_after_its_lease(rule, receiver, send_alerts, advance_clock):
    Rule.objects.update(locked_until=timezone.now() + sending.LEASE)
    send_alerts()
    assert receiver.requests == []
    advance_clock(seconds=sending.LEASE.total_seconds())
    send_alerts()
    assert len(receiver.pop_payloads(rule.secret)) == 1 and Delivery.objects.get().state == "delivered"


def test_retry_after_delays_the_whole_rule(project, rule, receiver, send_alerts, advance_clock, fail_job):
    receiver.set_response(429, Retry_After=600)
    send_alerts()
    receiver.set_response(200)
    fail_job(project, "Another error.")
    for seconds, expected_count in ((599, 1), (1, 3)):
        advance_clock(seconds=seconds)
        send_alerts()
        assert len(receiver.requests) == expected_count


def test_gone_pauses_the_rule_and_resuming_sends_no_backlog(
    project, rule, receiver, send_alerts, advance_clock, fail_job
):
    receiver.set_response(410)
    send_alerts()
    fail_job(project, "During the pause.")
    advance_clock(minutes=1)
    rule.refresh_from_db()
    assert rule.state == "paused"
    services.set_rule_paused(rule, False)
    send_alerts()
    assert rule.state == "active" and len(receiver.requests) == 1


def test_redirect_is_not_followed(rule, receiver, start_receiver, send_alerts):
    other = start_receiver()
    receiver.set_response(307, Location=other.url)
    send_alerts()
    assert other.requests == [] and "Redirects are not followed" in Delivery.objects.get().error


def test_address_is_checked_when_added_and_at_each_attempt(project, rule, receiver, send_alerts, monkeypatch):
    monkeypatch.delenv("NEWSJURY_PRIVATE_FEEDS")
    send_alerts()
    assert receiver.requests == [] and "loopback" in Delivery.objects.get().error
    for address in (receiver.url + "2", receiver.url.replace("//", "//user:password@"), "hook", "a\nb"):
        with pytest.raises(InputError, match="address: "):
            services.add_rule(project.project, address)


def test_project_with_alerts_can_be_deleted(project, receiver, close_stories, send_alerts):
    services.add_rule(project.project, receiver.url, created_by=project.add_member("boss", "admin").voter)
    close_stories(a="ACME")
    send_alerts()
    assert Delivery.objects.exists()
    delete_project(project.project, "news")
    assert not Delivery.objects.exists() and not Rule.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_slow_receiver_blocks_neither_the_tick_nor_another_rule(project, start_receiver, fail_job):
    slow, fast, release = start_receiver(), start_receiver(), threading.Event()
    slow.respond = lambda request: release.wait(60) and request.send_body()
    rules = [services.add_rule(project.project, receiver.url)[0] for receiver in (slow, fast)]
    fail_job(project)
    tasks.collect_alerts(timezone.now())
    threads = tasks.start_senders(timezone.now())
    tasks._senders[rules[1].pk].join()
    assert [rule.deliveries.get().state for rule in rules] == ["pending", "delivered"]
    assert tasks.start_senders(timezone.now()) == []
    release.set()
    for thread in threads:
        thread.join()
    assert rules[0].deliveries.get().state == "delivered" and len(slow.requests) == 1
