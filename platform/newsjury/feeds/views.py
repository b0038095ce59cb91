"""The pages on which admins add, edit, poll and remove feeds."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from newsjury.feeds.forms import NewsFeedForm, PriceFeedForm
from newsjury.feeds.models import Feed
from newsjury.feeds.services import edit_feed, subscribe_feed, unsubscribe_feed
from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Member, Role
from newsjury_annotation.permissions import require_role
from newsjury_annotation.views.responses import get_post_data, handle_input_errors, report_success


@require_role(Role.ADMIN)
def manage_feeds(request: HttpRequest, member: Member) -> HttpResponse:
    """List the project's feeds, and add, poll or remove one."""
    project = member.project
    news_form = NewsFeedForm(get_post_data(request, "news"))
    prices_form = PriceFeedForm(get_post_data(request, "prices"), prefix="prices")
    for form in (news_form, prices_form):
        if form.is_valid():
            with handle_input_errors(request, form):
                feed = subscribe_feed(project, **{"address": "", **form.cleaned_data})
                report_success(request, project, f"Subscribed to {feed}.")
                return _poll_now(request, feed)
    feeds = list(project.feeds.all())
    for feed in feeds:
        if request.POST.get("poll") == str(feed.pk):
            return _poll_now(request, feed)
        if request.POST.get("remove") == str(feed.pk):
            report_success(request, project, unsubscribe_feed(feed))
            return redirect(request.path)
    # The page reloads when the job ends, which clears the forms, so it follows only a poll that the user requested.
    job_id = request.GET.get("job", "")
    job = project.jobs.filter(pk=job_id, finished_at=None).first() if job_id.isdecimal() and len(job_id) < 18 else None
    return render(request, "feeds/feeds.html", {"feeds": feeds, "news": news_form, "prices": prices_form, "job": job})


@require_role(Role.ADMIN)
def change_feed(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Edit the URL, interval or symbol of feed `pk`."""
    feed = get_object_or_404(member.project.feeds, pk=pk)
    form = (NewsFeedForm if feed.address else PriceFeedForm)(get_post_data(request), initial=dict(vars(feed)))
    form.fields["every"].help_text = "Such as 1m or 1h."
    if form.is_valid():
        with handle_input_errors(request, form):
            if summary := edit_feed(feed, **form.cleaned_data):
                report_success(request, member.project, summary)
            return redirect("feeds", member.project.slug)
    return render(request, "feeds/edit.html", {"feed": feed, "form": form})


def _poll_now(request: HttpRequest, feed: Feed) -> HttpResponse:
    return redirect(f"{request.path}?job={enqueue_job('poll', feed.project, feed=feed.pk).pk}")
