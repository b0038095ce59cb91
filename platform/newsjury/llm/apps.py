from typing import Any

from django.apps import AppConfig
from django.utils.module_loading import import_string

from newsjury_annotation.signals import label_replaced


# The receiver imports on first use, so that commands start without the job modules.
def _replace_label(project: Any, old: str, new: str, **_: Any) -> None:
    import_string("newsjury.llm.services.versions.replace_label")(project, old, new)


class LlmConfig(AppConfig):
    name = "newsjury.llm"

    def ready(self) -> None:
        label_replaced.connect(_replace_label)
