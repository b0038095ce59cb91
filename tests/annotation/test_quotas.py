"""Quota invariants under concurrent requests and random event sequences."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.db.models import Count

from newsjury_annotation.models import StoryQuota, Vote
from newsjury_annotation.services import exclusion, quotas


def run_concurrently(api_clients, function):
    barrier = threading.Barrier(len(api_clients))

    def run(api_client):
        barrier.wait()
        try:
            return function(api_client)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(api_clients)) as pool:
        return list(pool.map(run, api_clients))


def test_concurrent_lease_requests_do_not_exceed_quota(transactional_db, make_project):
    project = make_project(story_count=1)
    project.set_group(quota=1)
    batches = run_concurrently(
        [project.create_api_client(f"p{index}") for index in range(8)], lambda api_client: api_client.lease_batch()
    )
    assert sorted(batches) == [[]] * 7 + [["s1"]]


def test_concurrent_clients_fill_every_quota_exactly(transactional_db, make_project):
    project = make_project(story_count=60)
    project.set_group(quota=3, batch_size=7)
    project.set_group("expert", batch_size=5)

    def vote_until_done(api_client):
        while api_client.vote_on_batch():
            pass

    run_concurrently(
        [project.create_api_client(f"p{index}", group="crowd" if index < 6 else "expert") for index in range(8)],
        vote_until_done,
    )
    counts = project.export_table("votes").groupby(["group", "story"])["voter"].agg(["size", "nunique"])
    assert counts.loc["crowd"].to_numpy().tolist() == [[3, 3]] * 60
    assert counts.loc["expert"].to_numpy().tolist() == [[1, 1]] * 60


def test_concurrent_duplicate_votes_are_stored_once(transactional_db, make_project):
    project = make_project(story_count=2)
    api_clients = [project.create_api_client("ann") for _ in range(8)]
    assert run_concurrently(api_clients, lambda api_client: api_client.lease_batch()) == [["s1", "s2"]] * 8
    assert run_concurrently(api_clients, lambda api_client: api_client.post_vote("s1").status_code) == [200] * 8
    assert Vote.objects.count() == 1


@pytest.mark.parametrize("seed", range(6))
def test_random_events_neither_exceed_quota_nor_lose_votes(make_project, advance_clock, seed):
    rng, project = random.Random(seed), make_project(story_count=12)
    project.set_group(quota=2, batch_size=4)
    api_clients = [project.create_api_client(f"p{index}") for index in range(5)]
    leased_ids, acknowledged = {api_client: ["s1"] for api_client in api_clients}, set()
    for _ in range(220):
        api_client = rng.choice(api_clients)
        story_id, event_draw = rng.choice(leased_ids[api_client][-6:]), rng.random()
        if event_draw < 0.25:
            leased_ids[api_client] += [card["id"] for card in api_client.post("batches").json().get("stories", [])]
        elif event_draw < 0.6:
            if api_client.post_vote(story_id).status_code == 200:
                acknowledged.add((api_client.member.voter_id, story_id))
        elif event_draw < 0.68:
            api_client.post("skips", story=story_id, reason="unreadable")
        elif event_draw < 0.85:
            if api_client.post("undo", story=story_id).status_code == 200:
                acknowledged.discard((api_client.member.voter_id, story_id))
        elif event_draw < 0.95:
            advance_clock(minutes=45)
        elif rng.randrange(3):
            exclusion.include_voter(api_client.member.voter)
        else:
            exclusion.exclude_voters(project.project, [api_client.member.voter])
        assert not Vote.objects.counted().values("story").annotate(votes=Count("id")).filter(votes__gt=2).exists()
    assert set(Vote.objects.values_list("voter", "story__key")) == acknowledged
    incremental_counts = list(StoryQuota.objects.order_by("id").values_list("reserved_count", "required_count"))
    quotas.invalidate_quotas(project.project)
    quotas.recompute_quotas(project.project)
    assert list(StoryQuota.objects.order_by("id").values_list("reserved_count", "required_count")) == incremental_counts
