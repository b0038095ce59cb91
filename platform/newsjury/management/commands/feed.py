import argparse

from django.utils import timezone

from newsjury.feeds.models import Feed
from newsjury.feeds.services import edit_feed, subscribe_feed, unsubscribe_feed
from newsjury.jobs.services import run_job_inline
from newsjury.management.audit import log_and_print
from newsjury.management.flags import add_actions
from newsjury.management.terminal import make_progress_printer, print_message, print_notes
from newsjury_annotation.models import Project
from newsjury_annotation.services.projects import get_project
from newsjury_ensemble.durations import format_duration, parse_duration
from newsjury_ensemble.exceptions import InputError

ACTIONS = {
    "add": "subscribe to an RSS or Atom address, or change the subscription",
    "prices": "fetch the prices that the stories need from Yahoo, and keep up",
    "edit": "change a feed's address, symbol or interval; what it brought is not stored again",
    "list": "show each feed's number and how its last poll went",
    "poll": "poll every feed in this process",
    "remove": "unsubscribe; what the feed brought stays",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = add_actions(parser, **ACTIONS)
    actions["add"].add_argument("address")
    actions["add"].add_argument("--symbol", default="", help="of the stories that name none")
    actions["add"].add_argument("--every", metavar="DURATION", help="default: 5m")
    actions["prices"].add_argument("--every", metavar="DURATION", help="default: 15m")
    actions["prices"].set_defaults(address="", symbol="")
    for name in ("edit", "remove"):
        actions[name].add_argument("number", type=int, help="as `feed list` shows it")
    actions["edit"].add_argument("--address")
    actions["edit"].add_argument("--symbol", help='of new stories that name none; "" for none')
    actions["edit"].add_argument("--every", metavar="DURATION")


def run(args: argparse.Namespace) -> None:
    project = get_project(args.slug)
    if args.action == "list":
        for feed in project.feeds.all():
            state = feed.error or feed.summary or "Not polled yet."
            print(f"{feed.pk}\t{feed.address or feed}\tevery {format_duration(feed.every)}\t{state}")
            print_notes(feed.notes)
    elif args.action == "poll":
        _poll_feeds(project)
    elif args.action == "remove":
        log_and_print(project, unsubscribe_feed(_get_feed(project, args.number)))
    elif args.action == "edit":
        interval = None if args.every is None else parse_duration(args.every)
        summary = edit_feed(_get_feed(project, args.number), address=args.address, every=interval, symbol=args.symbol)
        if summary:
            log_and_print(project, summary)
        else:
            print_message("Nothing changed. Give another --address, --symbol or --every.")
    else:
        feed = subscribe_feed(project, args.address, parse_duration(args.every) if args.every else None, args.symbol)
        log_and_print(project, f"Subscribed to {feed}, every {format_duration(feed.every)}.")


def _get_feed(project: Project, feed_id: int) -> Feed:
    if (feed := project.feeds.filter(pk=feed_id).first()) is None:
        raise InputError(f"{project.slug} has no feed {feed_id}. See: newsjury feed list {project.slug}")
    return feed


def _poll_feeds(project: Project) -> None:
    failure_count = 0
    # News first, since new stories need prices.
    for feed in project.feeds.order_by("-address"):
        try:
            has_backlog = True
            while has_backlog:
                started_at = timezone.now()
                print(run_job_inline("poll", project, make_progress_printer(2), feed=feed.pk))
                feed.refresh_from_db()
                has_backlog = feed.next_at < started_at + feed.every
            print_notes(feed.notes)
        except InputError as error:
            failure_count += 1
            print_message(f"{feed}: {error}")
    if failure_count:
        raise InputError(f"Feeds that failed: {failure_count}.")
