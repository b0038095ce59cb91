"""The targets of a live project, determined without reading its history."""

from collections.abc import Collection

from newsjury.live.models import Ledger
from newsjury.live.selectors.changes import get_ledger
from newsjury_annotation.models import Project
from newsjury_ensemble.durations import LABEL_TARGET, SERIES_HORIZONS, get_default_horizons
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.targets import select_targets, sort_targets


def get_price_horizons(settings: Settings, sources: Collection[str]) -> list[str]:
    """Return the horizons whose outcomes come from prices. `sources` are the ledger's available sources."""
    return list(settings.horizons or get_default_horizons(sources, has_exchange=bool(settings.exchange)))


def get_current_targets(project: Project, ledger: Ledger | None = None) -> list[str]:
    """Return the targets that a training of `project` would have now. Pass its `ledger` to save a query."""
    settings, sources = project.settings, (ledger or get_ledger(project)).available_sources
    names = {*get_price_horizons(settings, sources), *sources} - SERIES_HORIZONS.keys()
    return select_targets(names, settings.consensus)


def get_possible_targets(settings: Settings, current_targets: list[str]) -> list[str]:
    """Return `current_targets` and those that the first prices or labels will add, since no forecast is made later."""
    future_horizons = get_price_horizons(settings, SERIES_HORIZONS) if settings.positive_label else []
    return sort_targets([LABEL_TARGET, *future_horizons, *current_targets])


def get_absent_targets(current_targets: Collection[str]) -> list[str]:
    """Return the targets that `get_possible_targets` may ever add, except those in `current_targets`."""
    return [name for name in (LABEL_TARGET, *get_default_horizons()) if name not in current_targets]
