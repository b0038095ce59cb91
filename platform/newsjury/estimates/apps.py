from typing import TYPE_CHECKING

from django.apps import AppConfig

from newsjury_annotation.signals import voter_anonymised

if TYPE_CHECKING:
    from newsjury_annotation.models import Project


def discard_results(project: "Project", **_: object) -> None:
    """Delete the stored results of `project`, whose methods paragraphs name its programs."""
    project.estimates.update(result=None, computed_at=None)


class EstimatesConfig(AppConfig):
    name = "newsjury.estimates"

    def ready(self) -> None:
        voter_anonymised.connect(discard_results)
