"""The page, the command and the API, and what a restore does to rules."""

import pytest
from django.utils import timezone
from tests.api.test_endpoints import fetch_all_pages

from newsjury.alerts import services
from newsjury.alerts.models import Delivery, Rule
from newsjury.alerts.tasks import collect_alerts
from newsjury.cli import main


def test_page_manages_rules(project, receiver):
    client, url = project.create_client(), project.get_url("alerts/")
    values = {"action": "add", "address": receiver.url, "events": ["forecast"], "symbols": "acme, bolt"}
    assert "from 0 to 1" in client.post(url, values | {"min_confidence": "80"}).text
    client.post(url, values)
    rule = Rule.objects.get()
    text = client.post(url, {"test": rule.pk}, follow=True).text
    assert rule.secret in text and "delivered" in text
    assert [payload["type"] for payload in receiver.pop_payloads(rule.secret)] == ["test"]
    assert "ACME, BOLT" in client.get(f"{url}{rule.pk}/").text
    client.post(f"{url}{rule.pk}/", {"events": ["outcome"], "target": "5m"})
    assert Rule.objects.get().description == "outcome; target 5m"
    for action, expected_states in (("pause", ["paused"]), ("resume", ["active"]), ("remove", [])):
        client.post(url, {action: rule.pk})
        assert [rule.state for rule in Rule.objects.all()] == expected_states
    assert "URL-KEY" not in str(list(project.project.audit_log.values_list("text")))


def test_rule_pauses_when_its_creator_is_demoted(project, receiver):
    member = project.add_member("former", "admin")
    services.add_rule(project.project, receiver.url, created_by=member.voter)
    collect_alerts(timezone.now())
    assert Rule.objects.get().state == "active"
    member.role = "analyst"
    member.save()
    collect_alerts(timezone.now())
    assert "no longer an admin" in Rule.objects.get().pause_reason


def test_command_manages_rules(project, make_project, receiver, capsys, monkeypatch):
    monkeypatch.setattr("newsjury.startup.open_database", lambda: None)
    main(["alert", "add", "news", receiver.url, "--events", "forecast,failure", "--min-confidence", "0.8"])
    secret, number = capsys.readouterr().out.strip(), str(Rule.objects.get().pk)
    main(["alert", "test", "news", number])
    assert len(receiver.pop_payloads(secret)) == 1
    receiver.set_response(503)
    with pytest.raises(SystemExit, match="answered 503"):
        main(["alert", "test", "news", number])
    for arguments in (["edit", number, "--symbols", "acme"], ["pause", number], ["list"], ["log"], ["remove", number]):
        main(["alert", arguments[0], "news", *arguments[1:]])
    output = capsys.readouterr().out
    assert "paused\tforecast, failure; confidence at least 0.8; symbols ACME" in output
    assert "\tdelivered\t1" in output and "\tfailed\t1" in output and not Rule.objects.exists()
    make_project("replay")
    for arguments, message in (
        (["replay", receiver.url], "Only a live"),
        (["news", receiver.url, "--target", "2d"], "5m"),
    ):
        with pytest.raises(SystemExit, match=message):
            main(["alert", "add", *arguments])


def test_api_manages_rules(project, receiver):
    api = project.create_api_client("program", "admin")
    rule = api.post("alerts", address=receiver.url, target="5m").json()
    assert api.post("alerts", address=receiver.url, target="5m").json() == rule
    assert api.get("alerts").json()["items"] == [rule]
    assert api.post("alerts", address=receiver.url, events=[]).status_code == 422
    delivery = api.post(f"alerts/{rule['id']}/test").json()
    assert delivery["state"] == "delivered" and len(receiver.pop_payloads(rule["signing_secret"])) == 1
    assert api.get("alert-log").json()["items"] == [delivery]
    url = f"{api.base_url}alerts/{rule['id']}"
    changed = api.client.patch(url, {"paused": True, "symbols": ["acme"]}, "application/json").json()
    assert (changed["state"], changed["symbols"], changed["target"]) == ("paused", ["ACME"], "5m")
    assert [api.client.delete(url).status_code for _ in range(2)] == [204, 404]


@pytest.mark.parametrize("is_live", [True, False])
def test_api_filters_forecasts_by_confidence(project, make_project, close_stories, is_live):
    if is_live:
        close_stories(a="ACME", b="ACME")
    else:
        project = make_project("replay", story_count=3, models="")
        project.import_table("votes", "story,voter,label\ns1,ann,positive\ns2,ann,positive\ns2,bob,non-positive\n")
        project.run_training()
    api = project.create_api_client("reader", "analyst")
    rows = api.get("forecasts").json()["items"]
    expected = [row for row in rows if (row.get(f"p_{row['label']}") or 0) >= 0.9]
    assert 0 < len(expected) < len(rows)
    assert fetch_all_pages(api, "forecasts", min_confidence=0.9, limit=1) == expected
    assert api.get("forecasts", min_confidence=90).status_code == 422


def test_restored_rules_are_paused_with_an_empty_outbox(project, receiver, send_alerts, fail_job, advance_clock):
    services.add_rule(project.project, receiver.url)
    receiver.set_response(500)
    fail_job(project)
    send_alerts()
    assert services.pause_restored_rules() == 1
    fail_job(project, "After the restore.")
    advance_clock(hours=1)
    send_alerts()
    assert len(receiver.requests) == 1 and Delivery.objects.get().error == services.RESTORE_REASON
