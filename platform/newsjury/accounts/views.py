from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import LoginView, LogoutView
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache

from newsjury.accounts import throttling
from newsjury.accounts.forms import THROTTLED_MESSAGE, EmailChangeForm, PasswordResetRequestForm, SignInForm
from newsjury.accounts.services import get_setup_token, send_password_link
from newsjury.demo import add_demo_admin
from newsjury.operation.models import Secret
from newsjury_annotation.db import lock_row
from newsjury_annotation.forms import AccountForm
from newsjury_annotation.models import AuditLogEntry, User
from newsjury_annotation.permissions import allow_anonymous, get_user, require_login
from newsjury_annotation.services.credentials import revoke_user_credentials
from newsjury_annotation.services.members import is_valid_password_link
from newsjury_annotation.views.invitations import render_invalid_link
from newsjury_annotation.views.responses import get_post_data, report_success

INVALID_SETUP_LINK_MESSAGE = "It is wrong, or the first admin has been set up already. Sign in instead."


class SignInView(LoginView):
    """The sign-in page. A throttled attempt gets status 429."""

    form_class = SignInForm
    template_name = "accounts/login.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(mail=bool(settings.EMAIL_HOST), **context)

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error("__all__", "throttled"):
            response.status_code, response["Retry-After"] = 429, throttling.WINDOW.seconds
        return response


sign_in, sign_out = allow_anonymous(SignInView.as_view()), allow_anonymous(LogoutView.as_view())


def _render_form(request: HttpRequest, title: str, form: forms.BaseForm, button: str, **context: Any) -> HttpResponse:
    return render(request, "accounts/form.html", {"title": title, "form": form, "button": button, **context})


@allow_anonymous
@never_cache
def create_first_admin(request: HttpRequest, token: str) -> HttpResponse:
    """Create the site's first admin, if `token` is that of the setup link."""
    if not constant_time_compare(token, get_setup_token() or ""):
        return render_invalid_link(request, INVALID_SETUP_LINK_MESSAGE)
    form = AccountForm(get_post_data(request))
    if not form.is_valid():
        return _render_form(request, "Set up the first admin", form, "Create the admin")
    user = form.save(commit=False)
    with transaction.atomic():
        # Of two concurrent submissions, only one creates an admin.
        lock_row(Secret, 1)
        if get_setup_token() is None:
            return render_invalid_link(request, INVALID_SETUP_LINK_MESSAGE)
        user.is_superuser = True
        user.save()
        AuditLogEntry.objects.create(actor=user.username, text="Became the site's admin.")
    login(request, user)
    add_demo_admin(user)
    return redirect("home")


def _save_password(request: HttpRequest, form: "SetPasswordForm[User]", *, is_reset: bool) -> User:
    user = form.save(commit=False)
    with transaction.atomic():
        user.save(update_fields=["password"])
        token_count = revoke_user_credentials(user, include_created=is_reset)
        throttling.clear_attempts(user.username)
    if token_count:
        messages.warning(request, f"The new password revoked {token_count} API token{pluralize(token_count)}.")
    return user


@allow_anonymous
@never_cache
def set_password(request: HttpRequest, pk: int, token: str) -> HttpResponse:
    """Set the password of the user `pk` and sign them in, if `token` is that of their password link."""
    user = User.objects.filter(pk=pk, is_active=True).first()
    if user is None or not is_valid_password_link(user, token):
        text = "It has been used, replaced or revoked, or is over a week old. Ask your project's admin for a new one."
        return render_invalid_link(request, text)
    form = SetPasswordForm(user, get_post_data(request))
    if not form.is_valid():
        return _render_form(request, f"Choose a password for {user.username}", form, "Save and sign in")
    login(request, _save_password(request, form, is_reset=True))
    return redirect("home")


@require_login
def change_password(request: HttpRequest) -> HttpResponse:
    """Change the signed-in user's password."""
    user = get_user(request)
    form = (PasswordChangeForm if user.has_usable_password() else SetPasswordForm)(user, get_post_data(request))
    if not form.is_valid():
        return _render_form(request, f"Change the password of {user.username}", form, "Save", mail=settings.EMAIL_HOST)
    update_session_auth_hash(request, _save_password(request, form, is_reset=False))
    report_success(request, None, "Changed their own password.")
    return redirect("home")


@allow_anonymous
def request_password_reset(request: HttpRequest) -> HttpResponse:
    """Email a password link, with the same response whether or not the username exists."""
    if not settings.EMAIL_HOST:
        return render_invalid_link(request, "This site sends no mail. Ask your project's admin for a link.")
    form = PasswordResetRequestForm(get_post_data(request))
    # Throttled separately from sign-ins, since failed sign-ins usually precede this request.
    if form.is_valid() and not throttling.register_attempt(request, f"mail to {form.cleaned_data['username']}"):
        form.add_error(None, THROTTLED_MESSAGE)
    if not form.is_valid():
        return _render_form(request, "Forgotten password", form, "Mail me a link")
    send_password_link(form.cleaned_data["username"])
    messages.success(request, "If that account has an address, a link is on its way. If not, ask your project's admin.")
    return redirect("login")


@require_login
def change_email(request: HttpRequest) -> HttpResponse:
    """Change the signed-in user's email address. It can reset the password, so the password is required."""
    user = get_user(request)
    form = EmailChangeForm(get_post_data(request), initial={"email": user.email})
    if form.is_valid():
        if not throttling.register_attempt(request, user.username):
            form.add_error(None, THROTTLED_MESSAGE)
        elif not user.check_password(form.cleaned_data["password"]):
            form.add_error("password", "That is not your password.")
        else:
            throttling.get_client_attempts(request, user.username).delete()
            User.objects.filter(pk=user.pk).update(email=form.cleaned_data["email"])
            messages.success(request, "Saved your address.")
            return redirect("home")
    return _render_form(request, "Address for password links", form, "Save")
