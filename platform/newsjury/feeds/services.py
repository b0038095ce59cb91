"""Adding, editing and removing feeds."""

from datetime import timedelta
from importlib.util import find_spec

from django.db import transaction
from django.utils import timezone

from newsjury.feeds.models import Feed, FormerIdFormat
from newsjury_annotation.db import lock_row
from newsjury_annotation.models import Project
from newsjury_annotation.services.projects import validate_model
from newsjury_ensemble.durations import format_duration
from newsjury_ensemble.exceptions import InputError

NEWS_INTERVAL, PRICES_INTERVAL, MIN_INTERVAL = timedelta(minutes=5), timedelta(minutes=15), timedelta(seconds=30)
MAX_FEED_COUNT = 200


def require_yfinance() -> None:
    """Raise `InputError` if the optional dependency yfinance is not installed."""
    if find_spec("yfinance") is None:
        raise InputError('Prices from Yahoo need yfinance. In newsjury\'s source folder, run: pip install ".[prices]"')


def _validate_url(url: str) -> None:
    from newsjury.feeds.http import resolve_url

    resolve_url(url)


def subscribe_feed(project: Project, address: str, every: timedelta | None = None, symbol: str = "") -> Feed:
    """Add a feed, or replace the interval and symbol of the one with this `address`. A blank one is Yahoo's prices."""
    _validate_url(address) if address else require_yfinance()
    with transaction.atomic():
        lock_row(Project, project.pk)
        feed = project.feeds.filter(address=address).first() or Feed(project=project, address=address)
        if feed.pk is None and project.feeds.count() >= MAX_FEED_COUNT:
            raise InputError(f"A project has at most {MAX_FEED_COUNT} feeds.")
        default_interval = NEWS_INTERVAL if address else PRICES_INTERVAL
        _save_feed(feed, address, default_interval if every is None else every, symbol.strip())
    return feed


def edit_feed(
    feed: Feed, *, address: str | None = None, every: timedelta | None = None, symbol: str | None = None
) -> str | None:
    """Change the given fields. Return a sentence for the log, or None if nothing differs. No stored story changes."""
    address, every = feed.address if address is None else address, feed.every if every is None else every
    symbol = feed.symbol if symbol is None else symbol.strip()
    changes = []
    if address != feed.address:
        if not feed.address:
            raise InputError.for_field("address", "Yahoo's prices have none. Add a news feed instead.")
        _validate_url(address)
        # The log omits the URL, which may hold an API key.
        changes.append(f"a new address at {Feed(address=address)}")
    if every != feed.every:
        changes.append(f"every {format_duration(every)}")
    if symbol != feed.symbol:
        changes.append(f"the symbol {symbol} for new stories" if symbol else "no symbol for new stories")
    if not changes:
        return None
    summary = f"Changed feed {feed.pk} ({feed}): {', '.join(changes)}."
    with transaction.atomic():
        lock_row(Project, feed.project_id)
        if feed.project.feeds.filter(address=address).exclude(pk=feed.pk).exists():
            raise InputError.for_field("address", "the project has another feed with this address.")
        _save_feed(feed, address, every, symbol)
    return summary


@transaction.atomic
def unsubscribe_feed(feed: Feed) -> str:
    """Delete `feed`, and return a sentence for the log."""
    _record_id_formats(feed, feed.address)
    feed.delete()
    return f"Unsubscribed from {feed}. What it brought stays."


def _save_feed(feed: Feed, address: str, every: timedelta, symbol: str) -> None:
    if every < MIN_INTERVAL:
        raise InputError.for_field("every", f"a feed is polled at most every {MIN_INTERVAL.seconds} seconds.")
    if symbol and not address:
        raise InputError.for_field("symbol", "Yahoo's prices take none. They are fetched for every story's symbol.")
    if feed.pk and (address, symbol) != (feed.address, feed.symbol):
        _record_id_formats(feed, address)
    if address != feed.address:
        feed.error, feed.failure_count, feed.retry_at = "", 0, None
    feed.address, feed.every, feed.symbol, feed.next_at, feed.validators = address, every, symbol, timezone.now(), {}
    validate_model(feed)
    feed.save()


def _record_id_formats(feed: Feed, url: str) -> None:
    """Let polls of `url` recognise every story that `feed` has stored."""
    owner = {"project_id": feed.project_id, "address_digest": FormerIdFormat.hash_url(url)}
    for host, symbol in {(feed.host, feed.symbol), *feed.get_former_id_formats().values_list("host", "symbol")}:
        if host and not FormerIdFormat.objects.filter(**owner, host=host, symbol=symbol).exists():
            FormerIdFormat.objects.create(**owner, host=host, symbol=symbol)
