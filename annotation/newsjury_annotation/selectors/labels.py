"""Translate values that were stored under a project's former labels."""

from collections.abc import Iterable, Mapping, Sequence

from newsjury_annotation.models import Project


def get_current_label(project: Project, label: str) -> str:
    """Return the name that `label` has after all renames and merges."""
    return str((project.former_labels or {}).get(label, label))


def translate_probabilities(project: Project, probabilities: Mapping[str, float]) -> dict[str, float]:
    """Return a probability for each current label: the sum over merged labels, and 0 for an added one."""
    translated = dict.fromkeys(project.labels, 0.0)
    for label, probability in probabilities.items():
        current = get_current_label(project, label)
        translated[current] = translated.get(current, 0.0) + probability
    return translated


def get_current_probabilities(
    project: Project, probabilities: Sequence[float] | None, labels: Iterable[str] | None
) -> list[float] | None:
    """Reorder `probabilities` from the order of `labels` to that of the project's labels."""
    if probabilities is None or labels is None:
        return None
    translated = translate_probabilities(project, dict(zip(labels, probabilities, strict=True)))
    return [translated[label] for label in project.labels]
