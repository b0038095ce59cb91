"""Middleware that records which pages, downloads and API operations showed a member votes or forecasts."""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.urls import ResolverMatch

from newsjury.core.middleware import RequestHandler
from newsjury_annotation.models import Member, Story
from newsjury_annotation.selectors.adjudication import get_pending_blind_stories
from newsjury_annotation.services import exposure

STORY_PAGES = {"story", "explained", "story-results", "model-vote"}
API_ROUTE_SUFFIXES = ("/votes", "/forecasts", "/labels", "/replies", "/comparison")


def _is_table_download(request: HttpRequest, match: ResolverMatch, response: HttpResponseBase) -> bool:
    if match.url_name == "download":
        return match.kwargs["name"] not in exposure.TABLES_WITHOUT_VOTES
    if match.url_name == "voter" and "download" in request.GET and isinstance(response, HttpResponse):
        return b"story" in response.content.partition(b"\n")[0]
    return match.url_name in ("bundle", "removed-votes")


def _record_page(request: HttpRequest, match: ResolverMatch, response: HttpResponseBase, member: Member) -> None:
    project = member.project
    if match.url_name in STORY_PAGES:
        lookup = {"pk": match.kwargs["pk"]} if "pk" in match.kwargs else {"key": request.GET["id"].replace("\0", "")}
        story_ids = list(Story.objects.filter(project=project, **lookup).values_list("pk", flat=True))
        # These pages hide the votes of a story that awaits its blind ruling.
        if not get_pending_blind_stories(project).filter(pk__in=story_ids).exists():
            exposure.record_story_exposure(member.voter_id, story_ids)
    elif _is_table_download(request, match, response):
        exposure.record_table_exposure(project.voters.filter(pk=member.voter_id))


def _record_api_read(request: HttpRequest, member: Member) -> None:
    """Whoever created a token can read what it fetches."""
    readers = Q(pk=member.voter_id) | Q(member__user__in=member.tokens.values("created_by"))
    voters = member.project.voters.filter(readers)
    if (story_key := request.GET.get("story")) is None:
        exposure.record_table_exposure(voters)
        return
    story_ids = list(Story.objects.filter(project=member.project, key=story_key).values_list("pk", flat=True))
    for voter_id in voters.values_list("pk", flat=True):
        exposure.record_story_exposure(voter_id, story_ids)


def record_exposures(get_response: RequestHandler) -> RequestHandler:
    """Return middleware that records each successful response that showed votes or forecasts to a member."""

    def handle_request(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if response.status_code != 200 or (match := request.resolver_match) is None:
            return response
        if member := vars(request).get("member"):
            _record_page(request, match, response, member)
        elif request.method == "GET" and match.namespace == "api" and match.route.endswith(API_ROUTE_SUFFIXES):
            _record_api_read(request, vars(request)["auth"])
        return response

    return handle_request
