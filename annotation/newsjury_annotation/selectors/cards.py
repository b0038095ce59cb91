"""The story data sent to annotators. It never includes the date in a replay, or whether a story is gold."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from newsjury_annotation.models import Company, Project, Story

CHART_POINTS = 120


def build_cards(project: Project, stories: QuerySet[Story], now: datetime) -> list[dict[str, Any]]:
    """Return the fields of the `Card` schema for each of `stories`, as of `now`."""
    rows = list(stories.values("key", "headline", "text", "symbol", "decision_at"))
    symbols = {row["symbol"] for row in rows} - {""}
    companies = {company.symbol: company for company in Company.objects.filter(project=project, symbol__in=symbols)}
    charts = _get_recent_prices(project, list(symbols), now) if project.live and project.shows_prices else {}
    # A gold story takes the deadline of an adjacent story, since a missing one would identify it.
    deadline = next((row["decision_at"] for row in rows if row["decision_at"] and row["decision_at"] > now), None)
    cards = []
    for row in rows:
        company = companies.get(row["symbol"])
        card: dict[str, Any] = {"id": row["key"], **{name: row[name] for name in ("headline", "text", "symbol")}}
        card["company"] = company.name if company else row["symbol"]
        card["aliases"] = company.aliases.split("|") if company and company.aliases else []
        if project.live:
            deadline = row["decision_at"] if row["decision_at"] and row["decision_at"] > now else deadline
            card["closes_in"] = (deadline - now).total_seconds() if deadline else None
            card["prices"] = charts.get(row["symbol"].upper(), [])
        cards.append(card)
    return cards


def _get_recent_prices(project: Project, symbols: list[str], now: datetime) -> dict[str, list[float]]:
    from newsjury_annotation.price_blocks import iter_stored_series

    # Sorted by series, so intraday bars replace daily ones where there are both.
    series = iter_stored_series(project, symbols, now - timedelta(days=30), now)
    return {symbol.upper(): bars["close"][-CHART_POINTS:].tolist() for symbol, _, bars in series if len(bars)}
