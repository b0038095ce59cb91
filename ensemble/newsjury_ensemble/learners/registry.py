"""The table of model voter types. To add one, subclass `base.ModelVoter` in a new module and add a row here."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from newsjury_ensemble.learners.training_tasks import PANEL_MODEL_NAME
from newsjury_ensemble.settings.models import ModelSettings

if TYPE_CHECKING:
    from newsjury_ensemble.learners.base import ModelVoter


class VoterType(NamedTuple):
    """A `ModelVoter` subclass, described without importing it and the libraries that it needs."""

    class_path: str
    """`module:Class`, with the module relative to this package."""
    list_models: Callable[[ModelSettings], dict[str, str]]
    """Returns the model of each voter that the settings enable, by voter name."""
    is_pretrained: bool = True
    """Whether it ignores the project's labels. Its voters are then named `KEY` or `KEY:...`, by its table key."""

    def load_class(self) -> "type[ModelVoter]":
        """Import and return the class."""
        voter_class: type[ModelVoter] = resolve_name(f"{__package__}.{self.class_path}")
        return voter_class


def _list_text_models(settings: ModelSettings) -> dict[str, str]:
    models = {name: name for name in (*settings.learners, *(["fine-tuned"] if settings.fine_tune else []))}
    return models | ({PANEL_MODEL_NAME: "lr"} if settings.panel and settings.learners else {})


VOTER_TYPES = {
    "text": VoterType("text_model:TextModelVoter", _list_text_models, is_pretrained=False),
    "hf": VoterType("pretrained:ClassifierVoter", lambda s: {f"hf:{model}": model for model in s.classifiers}),
    "zero-shot": VoterType("pretrained:ZeroShotVoter", lambda s: {"zero-shot": s.zero_shot} if s.zero_shot else {}),
}


def list_model_voters(settings: ModelSettings) -> list[str]:
    """Return the names of the model voters that `settings` enables, without the `model:` prefix."""
    return [name for voter_type in VOTER_TYPES.values() for name in voter_type.list_models(settings)]


def is_pretrained_voter(voter: str) -> bool:
    """Return whether the leaderboard name `voter` belongs to a pretrained type."""
    voter_type = VOTER_TYPES.get(voter.removeprefix("model:").partition(":")[0])
    return voter_type is not None and voter_type.is_pretrained
