"""The operations that list a project's tables."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Min, QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Query
from ninja.errors import HttpError

from newsjury.api.alert_schemas import Probability
from newsjury.api.endpoints import build_operation_options, get_project
from newsjury.api.pagination import paginate_ledger, paginate_queryset, paginate_table
from newsjury.api.schemas import After, AfterOrCursor, Cursor, Filter, ForecastPage, GrowingPage, Page
from newsjury.api.selectors import get_hidden_story_ids, get_hidden_vote_keys, wait_for_pending_votes
from newsjury_annotation.api import router
from newsjury_annotation.models import Role, Story

ANALYST_ACCESS = build_operation_options(Role.ANALYST, "reading")


@router.get("/projects/{slug}/stories", response=GrowingPage, summary="List stories", **ANALYST_ACCESS)
def list_stories(request: HttpRequest, slug: str, paging: Query[After], id: Filter = None) -> HttpResponse:
    """In the order of their import, without excluded and gold ones. True labels are among the outcomes."""
    from newsjury_annotation.selectors.dataframes import iter_stories, rename_metadata_columns

    project = get_project(request)
    rows = Story.objects.for_project(project).included().filter(**({} if id is None else {"key": id}))
    # A push can commit before a file that is still being imported, and `after` must not skip that file's stories.
    staged_stories = Story.objects.filter(upload__in=list(project.uploads.filter(done=False).order_by("kind")))
    if first_staged_id := staged_stories.aggregate(first=Min("id"))["first"]:
        rows = rows.filter(pk__lt=first_staged_id)

    def to_frames(stories: QuerySet[Story]) -> Iterator[Any]:
        for page in iter_stories(project, stories):
            yield rename_metadata_columns(page.drop(columns=["pk", "sampled", "label"]))

    return paginate_queryset(request, rows, paging, {"id": get_hidden_story_ids(project)}, to_frames)


@router.get("/projects/{slug}/votes", response=GrowingPage, summary="List the votes that count", **ANALYST_ACCESS)
def list_votes(
    request: HttpRequest, slug: str, paging: Query[After], story: Filter = None, voter: Filter = None
) -> HttpResponse:
    from newsjury_annotation.selectors.dataframes import get_counted_votes, iter_votes

    project = get_project(request)
    last_id, hidden = wait_for_pending_votes(project), get_hidden_vote_keys(project)
    rows = get_counted_votes(project).filter(pk__lte=last_id)
    if story is not None:
        rows = rows.filter(story__project=project, story__key=story)
    if voter is not None:
        rows = rows.filter(voter__project=project, voter__name=voter)
    return paginate_queryset(request, rows, paging, hidden, lambda queryset: iter_votes(project, queryset))


@router.get("/projects/{slug}/prices", response=Page, summary="List prices", **ANALYST_ACCESS)
def list_prices(request: HttpRequest, slug: str, paging: Query[Cursor], symbol: Filter = None) -> HttpResponse:
    return paginate_table(request, "prices", paging, {"symbols": None if symbol is None else [symbol]})


@router.get("/projects/{slug}/outcomes", response=Page, summary="List outcomes", **ANALYST_ACCESS)
def list_outcomes(
    request: HttpRequest, slug: str, paging: Query[Cursor], story: Filter = None, target: Filter = None
) -> HttpResponse:
    return paginate_table(request, "outcomes", paging, {"story": story}, story=story, target=target)


@router.get("/projects/{slug}/forecasts", response=ForecastPage, summary="List forecasts", **ANALYST_ACCESS)
def list_forecasts(
    request: HttpRequest,
    slug: str,
    paging: Query[AfterOrCursor],
    story: Filter = None,
    target: Filter = None,
    voter: Filter = None,
    min_confidence: Query[Probability | None] = None,
) -> HttpResponse:
    """The product's own answer is the voter `jury`. A confidence is the probability of the forecast's own label."""
    if get_project(request).live:
        if paging.cursor:
            raise HttpError(410, "The cursor has expired. Start again from the first page.")
        return paginate_ledger(request, paging, min_confidence or 0, story=story, target=target, voter=voter)
    if paging.after:
        raise HttpError(422, "after: only a live project's forecasts take it. A retraining replaces all of a replay's.")
    return paginate_table(
        request, "forecasts", paging, min_confidence=min_confidence or 0, story=story, target=target, voter=voter
    )


@router.get("/projects/{slug}/labels", response=Page, summary="List final labels", **ANALYST_ACCESS)
def list_labels(
    request: HttpRequest, slug: str, paging: Query[Cursor], story: Filter = None, target: Filter = None
) -> HttpResponse:
    """Each story's best label from everything known now. A final label is not a forecast."""
    return paginate_table(request, "labels", paging, story=story, target=target)


@router.get("/projects/{slug}/leaderboard", response=Page, summary="The leaderboard", **ANALYST_ACCESS)
def get_leaderboard(request: HttpRequest, slug: str, paging: Query[Cursor], target: Filter = None) -> HttpResponse:
    return paginate_table(request, "leaderboard", paging, target=target)
