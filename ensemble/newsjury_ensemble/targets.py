"""What a project forecasts: the answer to a question, or the sign of a return. Light to import."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import lru_cache

from newsjury_ensemble.durations import LABEL_TARGET, Horizon
from newsjury_ensemble.settings.project import ProjectSettings

RETURN_LABELS = ("positive", "non-positive")


class TargetKind(StrEnum):
    """Where a target's labels come from: the project's settings, or `RETURN_LABELS`."""

    QUESTION = "question"
    RETURN = "return"


@dataclass(frozen=True)
class TargetSpec:
    """A target's name, kind and labels, without its outcomes."""

    name: str
    kind: TargetKind
    labels: tuple[str, ...]
    positive_index: int | None
    horizon: Horizon | None
    """None for a question."""

    @staticmethod
    def from_name(name: str, settings: ProjectSettings) -> "TargetSpec":
        """Return the target `name` of the project that has `settings`."""
        if horizon := get_horizon(name):
            return TargetSpec(name, TargetKind.RETURN, RETURN_LABELS, 0, horizon)
        positive_index = settings.labels.index(settings.positive_label) if settings.positive_label else None
        return TargetSpec(name, TargetKind.QUESTION, settings.labels, positive_index, None)

    @property
    def is_return(self) -> bool:
        return self.kind == TargetKind.RETURN

    @property
    def positive_label(self) -> str | None:
        return None if self.positive_index is None else self.labels[self.positive_index]


@lru_cache(maxsize=1024)
def get_horizon(name: str) -> Horizon | None:
    """Return the horizon of the target `name`. Any name that is not a horizon is a question's, and gives None."""
    return Horizon.parse(name) if Horizon.is_valid(name) else None


def is_return_target(name: str) -> bool:
    """Return whether the target `name` is a return. For code that has a stored name and no `TargetSpec`."""
    return get_horizon(name) is not None


def sort_targets(names: Iterable[str]) -> list[str]:
    """Return the unique target `names`: questions first, then returns from the shortest horizon to the longest."""
    durations = {name: horizon.duration if (horizon := get_horizon(name)) else timedelta(0) for name in names}
    return sorted(durations, key=lambda name: (durations[name], name))


def select_targets(names: Collection[str], consensus: bool) -> list[str]:
    """Return the sorted target `names`, with `label` added if there is none or the `consensus` setting is on."""
    return sort_targets([*names, LABEL_TARGET] if consensus or not names else names)
