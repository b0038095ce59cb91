"""Mark stored voters as language models."""

from collections.abc import Mapping
from typing import Any

from newsjury_annotation.models import Project, Voter
from newsjury_annotation.services.invalidation import mark_revised
from newsjury_ensemble.knowledge_cutoff import UNKNOWN_CUTOFF


def mark_language_models(project: Project, fields_by_name: Mapping[str, Mapping[str, Any]]) -> None:
    """Set the `knowledge_cutoff`, and any `vote_price`, of the programs of `project` that `fields_by_name` names.

    `UNKNOWN_CUTOFF` does not replace a date. A changed cutoff marks the results as stale.
    """
    cutoffs = project.voters.exclude(knowledge_cutoff="").values_list("id", "knowledge_cutoff")
    previous_cutoffs = dict(cutoffs.all())
    for name, fields in fields_by_name.items():
        programs = project.voters.filter(name=name, kind=Voter.Kind.PROGRAM)
        if fields["knowledge_cutoff"] == UNKNOWN_CUTOFF:
            programs.filter(knowledge_cutoff="").update(knowledge_cutoff=UNKNOWN_CUTOFF)
            programs.update(**{field: value for field, value in fields.items() if field != "knowledge_cutoff"})
        else:
            programs.update(**fields)
    if dict(cutoffs.all()) != previous_cutoffs:
        mark_revised(project)
