"""Requested stories come first, for their whole quota."""

import pytest

from newsjury_annotation.models import Vote
from newsjury_annotation.services import quotas
from newsjury_annotation.services.label_requests import set_label_requests
from newsjury_annotation.services.sampling import draw_sample

REQUESTED_KEYS = {"s7", "s12", "s19"}


def request_labels(news, keys):
    set_label_requests(news.project, {news.get_story(key).pk for key in keys})
    quotas.recompute_quotas(news.project)


@pytest.mark.parametrize("restriction", ["none", "routing", "sample"])
def test_requested_stories_come_first_for_exactly_their_quota(make_project, restriction):
    news = make_project(story_count=20)
    group = news.set_group(quota=2, batch_size=3)
    if restriction == "sample":
        draw_sample(news.project, 1, None, repeats=True)
    request_labels(news, REQUESTED_KEYS)
    if restriction == "routing":
        quotas.set_routing_caps(news.project, group.pk, {news.get_story(key).pk: (0, 2**62) for key in REQUESTED_KEYS})
    batches = [set(news.create_api_client(name).vote_on_batch()) for name in ("ann", "bob", "cy")]
    assert batches[:2] == [REQUESTED_KEYS, REQUESTED_KEYS]
    assert not batches[2] & REQUESTED_KEYS
    assert Vote.objects.counted().filter(story__key__in=REQUESTED_KEYS).count() == 6


def test_vote_on_leased_story_counts_after_its_request_is_removed(make_project):
    news = make_project(story_count=20)
    news.set_group(quota=1, batch_size=4)
    request_labels(news, REQUESTED_KEYS)
    client = news.create_api_client("ann")
    assert set(client.lease_batch()) == {*REQUESTED_KEYS, "s1"}
    request_labels(news, [])
    client.post_vote("s19")
    assert Vote.objects.counted().get().story.key == "s19"


def test_requested_stories_keep_time_order_with_return_targets(make_project):
    news = make_project(horizons="1d", timezone="UTC", exchange="XNYS")
    rows = "".join(f"s{day},Story {day},AAA,2024-03-{day:02}T15:00Z\n" for day in range(1, 21))
    news.import_table("stories", f"id,text,symbol,published_at\n{rows}")
    news.set_group(quota=1, batch_size=1)
    request_labels(news, REQUESTED_KEYS)
    client = news.create_api_client("ann")
    assert [client.vote_on_batch() for _ in range(4)] == [["s7"], ["s12"], ["s19"], ["s20"]]
