"""All settings as one flat model. Imports no heavy library, so that `--help` starts quickly."""

from typing import Any

from newsjury_ensemble.settings.jury import JurySettings
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.settings.project import ProjectSettings
from newsjury_ensemble.settings.reading import ReadSettings
from newsjury_ensemble.settings.study import StudySettings

__all__ = ["JurySettings", "ModelSettings", "ProjectSettings", "ReadSettings", "Settings", "StudySettings"]


class Settings(ProjectSettings, ReadSettings, ModelSettings, JurySettings, StudySettings):
    """The same names serve as keyword arguments, command-line flags and a project's stored settings."""

    def with_overrides(self, **overrides: Any) -> "Settings":
        """Return a validated copy with the values in `overrides`."""
        return Settings(**{**self.model_dump(exclude_unset=True), **overrides})
