from typing import Any

from django.apps import AppConfig
from django.utils.module_loading import import_string

from newsjury_annotation.signals import voter_anonymised, voter_renamed


# The receivers import on first use, so that commands start without the job and storage modules.
def _rename_voter(project: Any, old: str, new: str, **_: Any) -> None:
    import_string("newsjury.analysis.services.rename_voter_in_seal_log")(project, old, new)


def _discard_results(project: Any, **_: Any) -> None:
    import_string("newsjury.forecasting.artifacts.discard_results")(project)


class AnalysisConfig(AppConfig):
    name = "newsjury.analysis"

    def ready(self) -> None:
        voter_renamed.connect(_rename_voter)
        voter_anonymised.connect(_discard_results)
