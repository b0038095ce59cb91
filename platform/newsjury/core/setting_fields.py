"""What forms and command-line flags need to know about the fields of `Settings`."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from newsjury_ensemble.settings import JurySettings, ModelSettings, ProjectSettings, ReadSettings, StudySettings

SETTING_GROUP_TITLES: dict[type[BaseModel], str] = {
    ProjectSettings: "The question",
    ModelSettings: "Models",
    JurySettings: "Ensembles and routing",
    StudySettings: "Analysis",
    ReadSettings: "Reading files",
}


def get_literal_choices(annotation: Any) -> list[str]:
    """Return the values of the `Literal` in `annotation`, which may be optional."""
    options = [annotation, *get_args(annotation)]
    return [value for option in options if get_origin(option) is Literal for value in get_args(option)]
