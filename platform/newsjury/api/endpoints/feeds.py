"""The operations that list, add, edit and remove feeds. A feed URL may contain a key, so all require an admin."""

from typing import Any

from django.http import HttpRequest
from ninja import Status
from ninja.errors import HttpError

from newsjury.api.endpoints import build_operation_options, get_project, log_request
from newsjury.api.schemas import FeedChanges, FeedIn, FeedOut, FeedPage
from newsjury.feeds import services
from newsjury.feeds.models import Feed
from newsjury_annotation.api import router
from newsjury_annotation.models import Role

ADMIN_ACCESS = build_operation_options(Role.ADMIN, "feeds")


def _get_feed(request: HttpRequest, pk: int) -> Feed:
    if feed := get_project(request).feeds.filter(pk=pk).first():
        return feed
    raise HttpError(404, "The project has no such feed.")


@router.get("/projects/{slug}/feeds", response=FeedPage, summary="List feeds", **ADMIN_ACCESS)
def list_feeds(request: HttpRequest, slug: str) -> Any:
    return {"items": list(get_project(request).feeds.all())}


@router.post("/projects/{slug}/feeds", response=FeedOut, summary="Subscribe to a feed", **ADMIN_ACCESS)
def add_feed(request: HttpRequest, slug: str, values: FeedIn) -> Feed:
    """Safe to repeat: a feed that has this address gets the symbol and the interval."""
    feed = services.subscribe_feed(get_project(request), values.address, values.parse_interval(), values.symbol or "")
    log_request(request, f"Subscribed to {feed}.")
    return feed


@router.patch("/projects/{slug}/feeds/{pk}", response=FeedOut, summary="Edit a feed", **ADMIN_ACCESS)
def edit_feed(request: HttpRequest, slug: str, pk: int, values: FeedChanges) -> Feed:
    """Only the given fields change. Stories that the feed has brought stay as they are, and are not stored again."""
    feed = _get_feed(request, pk)
    if summary := services.edit_feed(feed, address=values.address, every=values.parse_interval(), symbol=values.symbol):
        log_request(request, summary)
    return feed


@router.delete("/projects/{slug}/feeds/{pk}", response={204: None}, summary="Unsubscribe", **ADMIN_ACCESS)
def remove_feed(request: HttpRequest, slug: str, pk: int) -> Any:
    log_request(request, services.unsubscribe_feed(_get_feed(request, pk)))
    return Status(204, None)
