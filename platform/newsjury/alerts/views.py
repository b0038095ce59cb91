"""The pages on which admins manage alert rules and read the log, and on which a recipient confirms an address."""

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from newsjury.alerts import services
from newsjury.alerts.forms import FilterForm, NewRuleForm
from newsjury.alerts.models import Rule
from newsjury_annotation.models import Member, Role
from newsjury_annotation.permissions import allow_anonymous, require_role
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, redirect_with_success
from newsjury_ensemble.exceptions import InputError


@require_role(Role.ADMIN)
def manage_alerts(request: HttpRequest, member: Member) -> HttpResponse:
    """List the project's rules and their log, and add, test, pause, resume or remove a rule."""
    project = member.project
    form = NewRuleForm(project, get_post_data(request, "add"))
    if form.is_valid():
        with handle_input_errors(request, form):
            _, summary = services.add_rule(project, created_by=member.voter, **form.cleaned_data)
            return redirect_with_success(request, project, summary)
    rules = list(project.alert_rules.all())
    for rule in rules:
        if request.POST.get("test") == str(rule.pk):
            with handle_input_errors(request):
                if (delivery := services.send_test(rule)).error:
                    raise InputError(delivery.error)
                messages.success(request, f"{delivery.subject}: sent to {rule}.")
            return redirect(request.path)
        if str(rule.pk) in (paused_id := request.POST.get("pause"), request.POST.get("resume")):
            return redirect_with_success(request, project, services.set_rule_paused(rule, paused_id == str(rule.pk)))
        if request.POST.get("remove") == str(rule.pk):
            return redirect_with_success(request, project, services.remove_rule(rule))
    context = {
        "form": form,
        "rules": [
            (rule, rule.deliveries.filter(attempted_at__isnull=False).order_by("-attempted_at").first())
            for rule in rules
        ],
        "page": get_page(request, project.alert_deliveries.defer("data"), 25),
        "has_mail": bool(settings.EMAIL_HOST),
    }
    return render(request, "alerts/alerts.html", context)


@require_role(Role.ADMIN)
def change_rule(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Edit the events and filters of the rule `pk`."""
    project = member.project
    rule = get_object_or_404(project.alert_rules, pk=pk)
    form = FilterForm(project, get_post_data(request), initial=dict(vars(rule)))
    if form.is_valid():
        with handle_input_errors(request, form):
            summary = services.edit_rule(rule, **form.cleaned_data)
            return redirect_with_success(request, project, summary, "alerts", project.slug)
    return render(request, "alerts/edit.html", {"rule": rule, "form": form})


@allow_anonymous
@never_cache
def manage_subscription(request: HttpRequest, token: str) -> HttpResponse:
    """Let the holder of a mail's `token` start or stop its rule's mails. A scanner's GET changes nothing."""
    rule = get_object_or_404(Rule.objects.select_related("project"), secret=token)
    if not rule.is_mail:
        raise Http404
    if (action := request.POST.get("action")) in ("confirm", "unsubscribe"):
        services.set_subscription(rule, action == "confirm")
        return redirect(request.path)
    return render(request, "alerts/subscription.html", {"rule": rule})
