"""Access rules for views and API operations. Every route declares one, and a test fails on a route without."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponseBase
from django.utils.cache import add_never_cache_headers
from ninja.errors import HttpError
from ninja.security import HttpBearer, SessionAuth

from newsjury_annotation.models import Member, Project, Role, User
from newsjury_annotation.services.members import add_member, find_token_member

View = Callable[..., HttpResponseBase]
_PROJECT_SQL = "SELECT * FROM annotation_project WHERE slug = %s"
_MEMBER_SQL = "SELECT * FROM annotation_member WHERE project_id = %s AND user_id = %s"


def get_user(request: HttpRequest) -> User:
    """Return the user of a `request` that has passed an authentication rule."""
    return cast(User, request.user)


def find_member(user: User, slug: str) -> Member | None:
    """Return the membership of `user` in the project `slug`, or None. A superuser is added as an admin on demand."""
    # Raw SQL, because this runs for every vote.
    for project in Project.objects.raw(_PROJECT_SQL, [slug.replace("\0", "?")]):
        for member in Member.objects.raw(_MEMBER_SQL, [project.pk, user.pk]):
            member.project, member.user = project, user
            return member
        if user.is_superuser:
            return add_member(project, user.username, Role.ADMIN)
    return None


def allow_anonymous(view: View) -> View:
    """Declare that `view` requires no authentication."""
    vars(view)["rule"] = "public"
    return view


def _wrap_with_login(view: View, rule: str, handler: View) -> View:
    @wraps(view)
    def wrapper(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        response = handler(request, **kwargs)
        add_never_cache_headers(response)
        return response

    vars(wrapper)["rule"] = rule
    return wrapper


def require_login(view: View) -> View:
    """Restrict `view` to authenticated users."""
    return _wrap_with_login(view, "signed-in", view)


def require_site_admin(view: View) -> View:
    """Restrict `view` to superusers."""

    def handler(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        if not get_user(request).is_superuser:
            raise PermissionDenied("This page is for the site's admin.")
        return view(request, **kwargs)

    return _wrap_with_login(view, "site-admin", handler)


def require_role(min_role: Role) -> Callable[[View], View]:
    """Restrict a view to project members with at least `min_role`. The view receives the `Member` instead of `slug`."""

    def decorate(view: View) -> View:
        def handler(request: HttpRequest, slug: str, **kwargs: Any) -> HttpResponseBase:
            member = find_member(get_user(request), slug)
            if member is None:
                raise Http404
            vars(request)["member"] = member
            if not member.has_role(min_role):
                raise PermissionDenied(f"This page is for the project's {min_role}s.")
            return view(request, member, **kwargs)

        return _wrap_with_login(view, min_role, handler)

    return decorate


def _get_slug(request: HttpRequest) -> str:
    assert request.resolver_match
    return str(request.resolver_match.kwargs["slug"])


def _authorize_member(request: HttpRequest, member: Member | None, min_role: Role) -> Member:
    if member is None or member.project.slug != _get_slug(request):
        raise HttpError(404, "There is no such project, or you are not its member.")
    if not member.has_role(min_role):
        raise HttpError(403, f"This is for the project's {min_role}s.")
    return member


class MemberToken(HttpBearer):
    """Authenticates a project member by bearer token."""

    def __init__(self, rule: Role) -> None:
        super().__init__()
        self.rule = rule

    def authenticate(self, request: HttpRequest, token: str) -> Member:
        if (member := find_token_member(token)) is None:
            raise HttpError(401, "That token is unknown or was revoked.")
        return _authorize_member(request, member, self.rule)


class MemberSession(SessionAuth):
    """Authenticates a project member by session cookie."""

    def __init__(self, rule: Role) -> None:
        super().__init__()
        self.rule = rule

    def __call__(self, request: HttpRequest) -> Member | None:
        # An anonymous request gets 401 instead of a CSRF error.
        return super().__call__(request) if request.user.is_authenticated else None

    def authenticate(self, request: HttpRequest, key: str | None) -> Member:
        return _authorize_member(request, find_member(get_user(request), _get_slug(request)), self.rule)


def build_api_auth(min_role: Role) -> list[MemberToken | MemberSession]:
    """Return an operation's `auth`, which accepts members with at least `min_role` by token or by session."""
    return [MemberToken(min_role), MemberSession(min_role)]


def get_api_member(request: HttpRequest) -> Member:
    """Return the member that `build_api_auth` authenticated for `request`."""
    return cast(Member, vars(request)["auth"])
