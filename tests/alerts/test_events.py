"""Which events raise an alert, and what their payloads hold."""

from datetime import timedelta

import pytest

from newsjury.alerts import services
from newsjury.alerts.models import Delivery
from newsjury.feeds.models import Feed
from newsjury.live.models import Forecast
from newsjury.transfer.services import undo_and_log
from newsjury_annotation.models import Exposure, Story


def test_forecasts_are_filtered_and_sent_once(project, start_receiver, close_stories, send_alerts, add_stories):
    close_stories(earlier="ACME")
    confidence = Forecast.objects.get(target="5m").jury.confidence
    filters = [
        {},
        {"symbols": ["acme"]},
        {"min_confidence": confidence - 0.01},
        {"min_confidence": 1},
        {"target": "label"},
    ]
    receivers, admin = [start_receiver() for _ in filters], project.add_member("boss", "admin").voter
    rules = [
        services.add_rule(project.project, receiver.url, created_by=admin, **options)[0]
        for receiver, options in zip(receivers, filters, strict=True)
    ]
    close_stories(a="ACME", b="BOLT")
    send_alerts()
    payloads = [receiver.pop_payloads(rule.secret) for receiver, rule in zip(receivers, rules, strict=True)]
    stories = ["".join(sorted(payload["data"]["story"] for payload in rule_payloads)) for rule_payloads in payloads]
    assert stories == ["ab", "a", "ab", "", "ab"]
    forecast = Forecast.objects.get(target="5m", closed_story__story__key="a")
    assert payloads[1][0]["type"] == "forecast.created"
    assert payloads[1][0]["data"] == {
        "project": "news",
        "rule": rules[1].pk,
        "story": "a",
        "symbol": "ACME",
        "target": "5m",
        "headline": "Acme raises its outlook a",
        "label": "positive",
        "votes": 1,
        "late": False,
        "confidence": forecast.jury.confidence,
        "probabilities": forecast.jury.probabilities,
        "decision_at": forecast.closed_story.decision_at.isoformat(),
    }
    assert Exposure.objects.filter(voter=admin).count() == 2
    send_alerts()
    assert not any(receiver.requests for receiver in receivers)


def test_abstention_raises_no_alert(project, receiver, add_stories, advance_clock, run_tick, send_alerts):
    services.add_rule(project.project, receiver.url)
    add_stories(project, "unvoted")
    advance_clock(seconds=61)
    run_tick(["live"])
    send_alerts()
    assert Forecast.objects.exists() and not Delivery.objects.exists()


@pytest.fixture
def resolve_outcome(project, close_stories, add_price, advance_clock, run_tick):
    """Close the story `a`, and return a function that stores the end price of its return."""
    close_stories(a="ACME")
    add_price(project, 100)
    end_time = advance_clock(minutes=5)

    def add_end_price(close):
        add_price(project, close, end_time)
        advance_clock(seconds=5)
        run_tick(["live"])

    return add_end_price


def test_outcome_and_its_correction_are_sent(project, receiver, resolve_outcome, send_alerts):
    rule, _ = services.add_rule(project.project, receiver.url, events=["outcome"])
    services.add_rule(project.project, receiver.url, min_confidence=1)
    for close in (101, 101.000001, 99):
        resolve_outcome(close)
        send_alerts()
    outcomes = [payload["data"] for payload in receiver.pop_payloads(rule.secret)]
    assert [(row["label"], round(row["return"], 2), row["corrected"]) for row in outcomes] == [
        ("positive", 0.01, False),
        ("non-positive", -0.01, True),
    ]


@pytest.mark.parametrize("seal", [{}, {"seal_from": "2030-01-01"}])
def test_undone_import_withdraws_the_outcome(
    project, receiver, resolve_outcome, send_alerts, run_tick, advance_clock, seal
):
    project.update_fields(stored_settings=project.project.stored_settings | seal)
    rule, _ = services.add_rule(project.project, receiver.url, events=["outcome"])
    resolve_outcome(101)
    undo_and_log(project.project, None, "admin")
    advance_clock(seconds=5)
    run_tick(["live"])
    send_alerts()
    resolved, withdrawn = receiver.pop_payloads(rule.secret)
    assert (resolved["type"], withdrawn["type"]) == ("outcome.resolved", "outcome.withdrawn")
    assert resolved["timestamp"] < withdrawn["timestamp"]


@pytest.mark.parametrize("is_queued_first", [False, True])
def test_seal_hides_outcomes_and_errors(
    project, receiver, resolve_outcome, send_alerts, advance_clock, fail_job, is_queued_first
):
    rule, _ = services.add_rule(project.project, receiver.url)
    resolve_outcome(101)
    if is_queued_first:
        receiver.set_response(500)
        send_alerts()
        assert len(receiver.pop_payloads(rule.secret)) == 1
        receiver.set_response(200)
    project.update_fields(stored_settings=project.project.stored_settings | {"seal_from": "2025-03-18"})
    fail_job(project, "Row 2 has the close 101.")
    advance_clock(seconds=10)
    send_alerts()
    (payload,) = receiver.pop_payloads(rule.secret)
    assert payload["type"] == "job.failed" and "101" not in payload["data"]["error"]


def test_excluded_story_is_not_sent_again(project, receiver, close_stories, send_alerts, advance_clock):
    services.add_rule(project.project, receiver.url)
    receiver.set_response(500)
    close_stories(a="ACME")
    send_alerts()
    Story.objects.update(excluded=True)
    advance_clock(seconds=10)
    send_alerts()
    assert len(receiver.requests) == 1 and Delivery.objects.get().state == "cancelled"


def test_repeated_failures_are_reported_once(project, receiver, send_alerts, advance_clock, fail_job):
    fail_job(project, "Before the rule.")
    advance_clock(seconds=1)
    rule, _ = services.add_rule(project.project, receiver.url, events=["failure"])
    Feed.objects.create(
        project=project.project, address=receiver.url, every=timedelta(minutes=5), error="It answered 503."
    )
    for _ in range(3):
        fail_job(project)
        fail_job(project, "It answered 503.", "poll")
        send_alerts()
        advance_clock(seconds=30)
    payloads = receiver.pop_payloads(rule.secret)
    assert [(payload["type"], payload["data"]["error"]) for payload in payloads] == [
        ("job.failed", "Out of memory."),
        ("feed.failed", "It answered 503."),
    ]
    assert "URL-KEY" not in str(payloads)
    for error, expected_count in (("Still down.", 0), ("", 0), ("Down again.", 1)):
        Feed.objects.update(error=error)
        advance_clock(hours=2)
        send_alerts()
        assert len(receiver.pop_payloads(rule.secret)) == expected_count
