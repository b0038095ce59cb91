from datetime import datetime
from typing import Any

from django import template
from django.template.defaultfilters import stringfilter
from django.utils import timezone
from django.utils.timesince import timesince

from newsjury.live.models import LeaderboardCache, Resolution
from newsjury.live.selectors.status import get_live_status
from newsjury_annotation.models import Project
from newsjury_annotation.records import to_records
from newsjury_ensemble.targets import is_return_target

register = template.Library()
register.filter("is_return_target", stringfilter(is_return_target))
register.simple_tag(get_live_status)
TOP_VOTER_COUNT = 30


@register.filter("percent")
def format_percent(fraction: float | None, digits: int = 0) -> str:
    """Return `fraction` as a percentage with `digits` decimals."""
    return "" if fraction is None else f"{fraction:.{digits}%}"


@register.filter
def is_zero_return(outcome: Resolution, project: Project) -> bool:
    """Return whether `outcome` is a return of exactly zero that `project` does not score."""
    from newsjury_ensemble.evidence.target import is_ignored_return

    return is_return_target(outcome.target) and bool(is_ignored_return(outcome.value, project.settings))


def _format_interval(start: datetime, end: datetime) -> str:
    seconds = max((end - start).total_seconds(), 0)
    return f"{seconds:.0f}\N{NO-BREAK SPACE}s" if seconds < 90 else timesince(start, end, depth=1)


@register.filter("ago")
def format_time_since(timestamp: datetime | None) -> str:
    """Return how long ago `timestamp` was."""
    return f"{_format_interval(timestamp, timezone.now())} ago" if timestamp else "none yet"


@register.filter("within")
def format_time_until(timestamp: datetime) -> str:
    """Return how far in the future `timestamp` is."""
    return f"in {_format_interval(timezone.now(), timestamp)}"


@register.simple_tag
def get_live_leaderboard(project: Project) -> dict[str, Any] | None:
    """Return the top voters of each target of `project`, and the jury at any rank."""
    from newsjury.live.services.scoring import get_cached_leaderboard
    from newsjury_ensemble.scoring.blocks import MIN_BLOCKS
    from newsjury_ensemble.scoring.ranking import select_distinct_voters

    table = get_cached_leaderboard(project)
    if table is None or not (table := table[table["n"] > 0]).size:
        return None
    targets = []
    for name, rows in table.groupby("target", sort=False):
        top_rows = rows[(rows.reset_index().index < TOP_VOTER_COUNT) | (rows["voter"] == "jury")]
        summary = {"stories": round((rows["n"] / rows["coverage"]).max()), "blocks": rows["blocks"].max()}
        summary["skilled"] = (select_distinct_voters(rows)["skill"] == "yes").sum()
        summary["ranked_by"] = rows["ranked_by"].iloc[0]
        summary["shared_count"] = next(iter(rows["rank_n"][rows["rank_n"] != rows["n"]]), None)
        targets.append({"name": name, "rows": to_records(top_rows), **summary})
    scored_at = LeaderboardCache.objects.values_list("scored_at", flat=True).get(project=project)
    return {"scored_at": scored_at, "targets": targets, "min_blocks": MIN_BLOCKS}
