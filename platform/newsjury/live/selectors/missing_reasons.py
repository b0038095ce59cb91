"""Short reasons why a closed story has no forecast or no outcome."""

from collections.abc import Sequence

import pandas as pd
from django.utils import timezone
from django.utils.formats import localize

from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors.evidence import load_story_prices
from newsjury_annotation.selectors.sealing import get_seal_start
from newsjury_ensemble.arrays import from_micros, to_micros
from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.evidence.timeline import estimate_known_at
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market import windows
from newsjury_ensemble.market.outcomes import Market
from newsjury_ensemble.targets import get_horizon, is_return_target


def get_missing_forecast_reason(story: Story, target: str) -> str:
    """Return why the closed `story` has no forecast for `target`."""
    lacks_symbol = not story.symbol and is_return_target(target)
    return "no symbol, so no forecast" if lacks_symbol else f"closed before {target} was added"


def get_missing_outcome_reasons(project: Project, stories: Sequence[Story], target: str) -> dict[int, str]:
    """Return why each of `stories` has no outcome for `target`, by id. Prices are read only for overdue returns."""
    sealed_from, now, reasons = get_seal_start(project.settings), timezone.now(), dict[int, str]()
    rows = [(story.pk, story.symbol, story.published_at, story.decision_at) for story in stories]
    times = dict.fromkeys(["published_at", "decision_at"], "datetime64[us, UTC]")
    table = pd.DataFrame(rows, columns=["id", "symbol", *times]).astype(times)
    horizon = get_horizon(target)
    starts = to_micros(table["decision_at"])
    ends = from_micros(estimate_known_at(starts, horizon, project.settings.exchange) if horizon else starts)
    for story, end in zip(stories, ends, strict=True):
        if story.excluded:
            reasons[story.pk] = "the story is excluded"
        elif sealed_from and end >= sealed_from:
            reasons[story.pk] = "sealed"
        elif horizon is None:
            reasons[story.pk] = "no true label has come"
        elif not story.symbol:
            reasons[story.pk] = windows.REASONS[windows.NO_SYMBOL]
        elif end > now:
            reasons[story.pk] = f"due by {localize(end.to_pydatetime())}"
    overdue = table[~table["id"].isin(list(reasons))].reset_index(drop=True)
    if horizon and len(overdue):
        reasons |= zip(overdue["id"].tolist(), _get_price_reasons(project, overdue, horizon), strict=True)
    return reasons


def _get_price_reasons(project: Project, stories: pd.DataFrame, horizon: Horizon) -> list[str]:
    settings = project.settings.with_overrides(horizons=[horizon.name])
    bars = load_story_prices(project, stories, settings)
    try:
        reasons = Market(bars, stories, settings).compute_returns(horizon).reason.tolist()
    except InputError as error:
        return [str(error)] * len(stories)
    # Only prices near these stories were read, so this cannot tell that a symbol has none at all.
    overrides = {windows.RESOLVED: "being worked out", windows.NO_PRICES: "no prices for the symbol at that time"}
    return [overrides.get(reason, windows.REASONS[reason]) for reason in reasons]
