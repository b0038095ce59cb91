from collections import Counter
from datetime import timedelta
from decimal import Decimal

import pandas as pd
import pytest

from newsjury.live.models import Routing
from newsjury.routing.selectors import get_savings
from newsjury_annotation.models import Invitation, StoryQuota, Vote
from newsjury_annotation.services.projects import configure_project
from newsjury_ensemble.routing import Router
from newsjury_ensemble.simulate import newsroom

QUOTAS = {"crowd": 5, "trained": 1, "expert": 1}


@pytest.fixture
def make_staffed_project(advance_clock, make_project):
    def create_project(stories=0, **settings):
        project = make_project(story_count=stories, **{"route": True, "audit_share": 0, **settings})
        for name, quota in QUOTAS.items():
            project.set_group(name, quota=quota, pay=Decimal("0.5"))
        groups_by_name = {f"{name}-{index}": name for name, quota in QUOTAS.items() for index in range(quota)}
        project.clients = {name: project.create_api_client(name, group=group) for name, group in groups_by_name.items()}
        return project

    return create_project


def label_all(project, run_tick, advance_clock, get_label, queues=("live",)):
    """Let every annotator vote on the stories offered to them, until none is offered."""
    has_voted = True
    while has_voted:
        has_voted = False
        for name, client in project.clients.items():
            advance_clock(seconds=2)
            run_tick(queues)
            for story in client.lease_batch():
                has_voted = client.post_vote(story, get_label(name, story), seconds=5).status_code == 200


def count_votes_by_group(story):
    return Counter(Vote.objects.counted().filter(story__key=story).values_list("group__name", flat=True))


def get_label_with_disagreement(name, story):
    return "non-positive" if story == "s2" and name in ("crowd-1", "crowd-3", "trained-0") else "positive"


def test_confident_stories_stop_uncertain_escalate_and_disabling_restores_quotas(
    make_staffed_project, run_tick, advance_clock
):
    project = make_staffed_project(2)
    label_all(project, run_tick, advance_clock, get_label_with_disagreement)
    assert set(count_votes_by_group("s1")) == {"crowd"}
    assert 1 <= (cast_count := count_votes_by_group("s1")["crowd"]) < 5
    assert count_votes_by_group("s2") == QUOTAS
    savings = get_savings(project.project)
    assert savings.saved == {"crowd": 5 - cast_count, "trained": 1, "expert": 1}
    page = project.create_client().get(project.get_url("routing/")).text
    assert f"saved {7 - cast_count} of 14 votes, worth {(7 - cast_count) / 2:.2f}" in page

    project.create_client().post(project.get_url("routing/"), {"route": "off"})
    label_all(project, run_tick, advance_clock, get_label_with_disagreement)
    assert count_votes_by_group("s1") == count_votes_by_group("s2") == QUOTAS
    assert not StoryQuota.objects.exclude(routing_cap=None).exists()
    assert count_saved_votes(project) == 0


def test_routed_project_offers_minimum_before_any_worker_runs(transactional_db, make_project):
    project = make_project(story_count=1, route=True, route_minimum=2)
    assert [project.create_api_client(name).lease_batch() for name in "abc"] == [["s1"], ["s1"], []]
    assert project.create_api_client("eve", group="expert").lease_batch() == []


def test_understaffed_group_does_not_block_story(advance_clock, make_project, run_tick):
    project = make_project(story_count=1, route=True, audit_share=0, route_confidence=1)
    project.clients = {"eve": project.create_api_client("eve", group="expert"), "ann": project.create_api_client("ann")}
    label_all(project, run_tick, advance_clock, lambda *_: "positive")
    assert list(Vote.objects.order_by("id").values_list("voter__name", flat=True)) == ["ann", "eve"]


@pytest.mark.parametrize(("horizons", "order"), [("", ["s2", "s1"]), ("5m", ["s1", "s2"])])
def test_least_confident_story_is_first_unless_time_order_applies(make_staffed_project, run_tick, horizons, order):
    project = make_staffed_project(route_confidence=1, horizons=horizons)
    project.import_table(
        "stories", "id,text,published_at,symbol\ns1,One,2024-01-02T15:00Z,A\ns2,Two,2024-01-03T15:00Z,A"
    )
    project.import_table("votes", "story,voter,label\ns1,x,positive\ns1,y,positive\ns2,x,positive\ns2,y,non-positive")
    project.set_group(batch_size=1)
    run_tick()
    assert [project.clients["crowd-0"].vote_on_batch()[0] for _ in order] == order


def test_audited_stories_are_fully_voted_and_reported(make_staffed_project, run_tick, advance_clock):
    project = make_staffed_project(8, audit_share=0.4, models="none")
    audited = [
        key for key in (f"s{index}" for index in range(1, 9)) if Router(project.project.settings).is_audited(key)
    ]
    label_all(project, run_tick, advance_clock, lambda *_: "positive")
    assert 0 < len(audited) < 8
    assert [f"s{index}" for index in range(1, 9) if count_votes_by_group(f"s{index}") == QUOTAS] == audited
    project.import_table("outcomes", pd.DataFrame({"story": audited, "label": "positive"}))
    project.run_training()
    savings = get_savings(project.project)
    assert (len(savings.audits), savings.accuracy) == (len(audited), (1, 1))


def test_live_routing_keeps_deadline_order_and_requests_all_groups_at_half_time(
    make_staffed_project, run_tick, advance_clock, add_stories
):
    project = make_staffed_project(live=True, delay="10m")
    add_stories(project, "a")
    advance_clock(seconds=5)
    add_stories(project, "b")
    run_tick()
    assert {quota.priority == quota.story.position for quota in StoryQuota.objects.all()} == {True}
    assert project.clients["crowd-0"].lease_batch() == ["a", "b"]
    assert project.clients["crowd-1"].lease_batch() == project.clients["expert-0"].lease_batch() == []
    advance_clock(minutes=6)
    run_tick()
    assert project.clients["expert-0"].lease_batch() == ["a", "b"]


def test_live_savings_and_audits_come_from_the_ledger(make_staffed_project, run_tick, advance_clock, add_stories):
    project = make_staffed_project(live=True, delay="10m", audit_share=0.4)
    router = Router(project.project.settings)
    audited, plain = (
        next(f"s{index}" for index in range(99) if router.is_audited(f"s{index}") == kind) for kind in (True, False)
    )
    add_stories(project, audited, plain)
    label_all(project, run_tick, advance_clock, lambda *_: "positive")
    assert not any(get_savings(project.project).saved.values())
    advance_clock(
        seconds=(project.get_story(plain).decision_at + timedelta(seconds=1) - advance_clock()).total_seconds()
    )
    project.import_table("outcomes", f"story,label\n{audited},non-positive")
    run_tick()
    configure_project(project.project, {"route": False})
    run_tick()
    savings = get_savings(project.project)
    assert count_votes_by_group(audited) == QUOTAS
    assert sum(savings.saved.values()) == 7 - count_votes_by_group(plain).total() > 0
    assert (savings.agreement, savings.accuracy) == (1, (0, 0))


def test_training_changes_priorities_and_planner_prices_pilot(advance_clock, make_project, run_tick):
    project, dataset = make_project(route=True, audit_share=0), newsroom(150, days=2, text_skill=0.99)
    client = project.create_client("eve", "analyst")
    project.import_table("stories", dataset.stories)
    project.import_table("outcomes", dataset.outcomes)
    project.import_table("votes", dataset.votes.groupby("story").head(2).head(200))
    run_tick()
    untrained = StoryQuota.objects.filter(story__votes=None, group__name="crowd").values_list("priority", flat=True)
    assert set(untrained) == {500_000}
    project.run_training()
    advance_clock(seconds=5)
    client.post(project.get_url("routing/"), {"action": "plan"})
    run_tick()
    assert len(set(untrained.all())) > 10
    page = client.get(project.get_url("routing/")).text
    assert "best at this cost" in page
    assert "Turn routing" not in page


def test_unpaid_programs_vote_on_every_story(make_staffed_project, run_tick, advance_clock):
    project = make_staffed_project(1)
    label_all(project, run_tick, advance_clock, lambda *_: "positive")
    bot = project.create_api_client("bot", program=True)
    for pay, offered in ((1, 0), (0, 100)):
        project.set_group("programs", pay=pay)
        run_tick()
        assert StoryQuota.objects.get(group__name="programs").required_count == offered
    assert bot.lease_batch() == ["s1"]


def test_sealed_period_removes_audit_outcomes(advance_clock, make_project):
    project, dataset = (
        make_project(route=True, audit_share=1, models="none", seal_from="2000-01-01"),
        newsroom(20, days=1),
    )
    for kind in ("stories", "votes", "outcomes"):
        project.import_table(kind, dataset.tables[kind])
    project.run_training()
    notes = " ".join(project.project.trainings.get().notes)
    assert [audit["outcome"] for audit in Routing.objects.get().audits] == [None] * 20
    assert "was right" not in notes


def test_routing_uses_all_existing_votes(advance_clock, make_project):
    dataset, tables = newsroom(60, days=1), []
    for route in (False, True):
        project = make_project(f"routed-{route}", route=route, models="none")
        for kind in ("stories", "votes", "outcomes"):
            project.import_table(kind, dataset.tables[kind])
        project.run_training()
        tables.append(project.export_table("training-set"))
    assert tables[1]["votes"].astype(int).sum() == len(dataset.votes)
    pd.testing.assert_frame_equal(*tables)


@pytest.fixture
def invited_project(advance_clock, make_project, run_tick):
    """A project with an open invitation, whose only story routing has stopped after 2 of 9 votes."""
    project = make_project(story_count=1, route=True, audit_share=0, route_minimum=2, route_confidence=0.6)
    Invitation.objects.create(group=project.set_group(quota=9), expires_at=advance_clock() + timedelta(days=1))
    project.clients = {name: project.create_api_client(name) for name in ("ann", "bob", "cy")}
    label_all(project, run_tick, advance_clock, lambda *_: "positive")
    assert count_saved_votes(project) == 7
    return project


def count_saved_votes(project):
    project.project.refresh_from_db()
    return sum(get_savings(project.project).saved.values())


@pytest.mark.parametrize("member_changes", [{}, {"paused": True}])
def test_savings_do_not_depend_on_later_invitations_or_members(invited_project, run_tick, member_changes):
    Invitation.objects.update(revoked=True)
    invited_project.project.members.update(**member_changes)
    run_tick()
    assert count_saved_votes(invited_project) == 7
    invited_project.set_group(offered=False)
    run_tick()
    assert count_saved_votes(invited_project) == 7


def test_savings_remain_with_routing_off_until_the_votes_are_cast(invited_project, run_tick):
    configure_project(invited_project.project, {"route": False})
    run_tick()
    assert "saved 7 of 9 votes" in invited_project.create_client().get(invited_project.get_url("routing/")).text
    assert invited_project.clients["cy"].vote_on_batch() == ["s1"]
    assert count_saved_votes(invited_project) == 6
    configure_project(invited_project.project, {"route": True})
    run_tick()
    assert count_saved_votes(invited_project) == 6


def test_required_votes_are_not_saved_when_nobody_can_cast_them(invited_project, run_tick):
    Invitation.objects.update(revoked=True)
    invited_project.project.members.filter(voter__name="cy").update(paused=True)
    configure_project(invited_project.project, {"route_minimum": 4})
    run_tick()
    assert count_saved_votes(invited_project) == 0


def test_unchecked_program_does_not_stop_vote_requests(make_staffed_project, run_tick, advance_clock):
    project = make_staffed_project(3)
    votes = {"story": ["s1", "s2", "s3"], "voter": "bot", "probability": 0.99, "kind": "program", "group": "programs"}
    project.import_table("votes", pd.DataFrame(votes))
    label_all(project, run_tick, advance_clock, lambda *_: "positive")
    assert all(count_votes_by_group(story)["crowd"] >= 1 for story in ("s1", "s2", "s3"))


def test_pilot_is_random_and_its_end_triggers_a_training(make_staffed_project, run_tick, advance_clock):
    project = make_staffed_project(200, models="none")
    labels = {f"s{index}": "positive" if index % 2 else "non-positive" for index in range(1, 201)}
    votes = pd.DataFrame({"story": labels.keys(), "label": labels.values()})
    project.import_table("votes", votes.assign(voter="gpt", kind="llm", cost=0.002))
    run_tick()
    quotas = StoryQuota.objects.filter(group__name="crowd", required_count__gt=0)
    offered = project.clients["crowd-0"].lease_batch()
    assert quotas.count() == 200 and 15 < sum(int(key[1:]) > 100 for key in offered) < 35
    for name in ("ann", "bob"):
        project.import_table("votes", votes[:180].assign(voter=name))
    for _ in range(3):
        advance_clock(seconds=20)
        run_tick()
    assert project.project.trainings.count() == 1
    assert not quotas.filter(story__key__in=votes["story"][180:]).exists()
    page = project.create_client().get(project.get_url("routing/")).content
    assert b"complete" in page and b"0.00200" in page


def test_live_story_waits_briefly_for_a_language_model(make_staffed_project, run_tick, advance_clock, add_stories):
    project = make_staffed_project(live=True, delay="15m", models="none")
    add_stories(project, "a")
    project.import_table("votes", "story,voter,label,kind\na,gpt,positive,llm\n")
    advance_clock(minutes=16)
    add_stories(project, "b")
    for expected_count in (0, 1):
        run_tick(["live"])
        assert StoryQuota.objects.get(story__key="b", group__name="crowd").required_count == expected_count
        advance_clock(minutes=3)
