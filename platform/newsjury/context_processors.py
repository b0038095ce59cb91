"""The context of the base template: the member, the project and its menu."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest
from django.urls import reverse

from newsjury_annotation.models import Member, Role


class FormRenderer(TemplatesSetting):
    """Renders forms and fields with the site's templates."""

    form_template_name = "form.html"
    field_template_name = "field.html"


class MenuItem(NamedTuple):
    """A link in the menu, visible to members with at least `role` for whom `is_visible` is true."""

    title: str
    route: str
    role: Role
    related_routes: Sequence[str] = ()
    """Routes that mark this item as active although their URLs do not start with its URL."""
    is_visible: Callable[[Member], object] = lambda _: True


MENU = {
    "": [MenuItem("Overview", "project", Role.ANALYST)],
    "Results": [
        MenuItem("Leaderboard", "leaderboard", Role.ANALYST, ["voter", "signal", "story-results", "seal"]),
        MenuItem("Ledger", "ledger", Role.ANALYST, ["explained"], lambda member: member.project.live),
        MenuItem("Final labels", "final-labels", Role.ANALYST),
        MenuItem("Estimates", "estimates", Role.ANALYST),
        MenuItem("Models", "models", Role.ANALYST),
        MenuItem("Report", "hand-over", Role.ANALYST),
        MenuItem("Retraining", "retraining", Role.ADMIN, ["job"]),
    ],
    "Data": [
        MenuItem("Stories", "stories", Role.ANALYST),
        MenuItem("Import", "import", Role.ADMIN),
        MenuItem("Feeds", "feeds", Role.ADMIN),
        MenuItem("Alerts", "alerts", Role.ADMIN, (), lambda member: member.project.live),
        MenuItem("API", "project-api", Role.ADMIN),
        MenuItem("Export", "export", Role.ANALYST),
    ],
    "Labelling": [
        MenuItem("Label", "label", Role.ANNOTATOR, ["guidelines"], lambda member: member.group_id),
        MenuItem("My record", "record", Role.ANNOTATOR, (), lambda member: member.group_id),
        MenuItem("Labels", "labels", Role.ADMIN),
        MenuItem("Instructions", "instructions", Role.ADMIN),
        MenuItem("Sample", "sample", Role.ADMIN, (), lambda member: not member.project.live),
        MenuItem("Groups", "groups", Role.ADMIN),
        MenuItem("Language models", "llm-voters", Role.ADMIN),
        MenuItem("Routing", "routing", Role.ANALYST),
    ],
    "Quality": [
        MenuItem("Agreement", "agreement", Role.ANALYST),
        MenuItem("Replacing people", "alt-test", Role.ANALYST),
        MenuItem("Gold", "gold", Role.ADMIN),
        MenuItem("Review", "review", Role.ADMIN),
    ],
    "Project": [MenuItem("People", "people", Role.ADMIN), MenuItem("Settings", "settings", Role.ADMIN, ["log"])],
}


def get_navigation_context(request: HttpRequest) -> dict[str, Any]:
    """Return the template context for `request`. It is empty outside a project."""
    member: Member | None = getattr(request, "member", None)
    if member is None:
        return {}
    return {
        "member": member,
        "project": member.project,
        "is_admin": member.has_role(Role.ADMIN),
        # Lazy, so that a page without the menu does not build it.
        "menu": lambda: _build_menu(request, member),
    }


def _build_menu(request: HttpRequest, member: Member) -> list[tuple[str, list[tuple[str, str, bool]]]]:
    """Return each heading with the title, URL and active flag of its links."""
    current_route = request.resolver_match.url_name if request.resolver_match else None
    sections = {
        heading: [item for item in items if member.has_role(item.role) and item.is_visible(member)]
        for heading, items in MENU.items()
    }
    visible_items = list(chain(*sections.values()))
    urls = {item.route: reverse(item.route, args=[member.project.slug]) for item in visible_items}
    exact_matches = (item.route for item in visible_items if current_route in (item.route, *item.related_routes))
    prefix_matches = (route for route, url in urls.items() if route != "project" and request.path.startswith(url))
    active_route = next(chain(exact_matches, prefix_matches), None)
    return [
        (heading, [(item.title, urls[item.route], item.route == active_route) for item in items])
        for heading, items in sections.items()
        if items
    ]
