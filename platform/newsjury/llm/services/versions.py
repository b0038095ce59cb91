"""Adding, changing and removing model voters. Nothing here contacts a provider."""

import math
from typing import Any

from django.db import transaction

from newsjury.llm.models import VoterVersion
from newsjury.llm.providers import get_provider, get_providers
from newsjury.llm.selectors import versions as selectors
from newsjury_annotation.db import lock_row
from newsjury_annotation.models import Project, Voter
from newsjury_annotation.services.invalidation import mark_revised
from newsjury_annotation.services.members import find_voter, validate_voter_name
from newsjury_annotation.services.projects import validate_model
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.knowledge_cutoff import parse_knowledge_cutoff

VERSIONED_FIELDS = ("provider", "model", "instructions", "gives_scores", "max_output_tokens")
"""These determine the replies, so a change to one adds a version."""
MUTABLE_FIELDS = ("input_price", "output_price", "concurrency")
EDITABLE_FIELDS = (*VERSIONED_FIELDS, *MUTABLE_FIELDS, "knowledge_cutoff")


def save_voter(
    project: Project, name: str = "", *, base: VoterVersion | None = None, **values: Any
) -> tuple[VoterVersion, str]:
    """Add the model voter `name` (default: the model's name) to `project`, or change it if it exists.

    `values` are some of `EDITABLE_FIELDS`; the others keep their values in `base` (default: the latest version).
    Empty `instructions` select the default prompt. Returns the version and a sentence for the audit log.
    """
    values = {field: _clean_text(field, value) if isinstance(value, str) else value for field, value in values.items()}
    name = base.name if base else _clean_text("name", name) or str(values.get("model", "")).rpartition("/")[2]
    with transaction.atomic():
        lock_row(Project, project.pk)
        project.refresh_from_db()
        versions = [row for row in selectors.get_versions(project) if row.name.casefold() == name.casefold()]
        base = base or (versions[-1] if versions else None)
        values = _get_inherited_values(base, versions, values.get("model")) | values
        cutoff = parse_knowledge_cutoff(values.pop("knowledge_cutoff", None))
        candidate = _build_version(project, base.name if base else name, values)
        if (version := next((row for row in versions if _has_same_replies(row, candidate)), None)) is None:
            version = _create_version(candidate, versions, cutoff)
            summary = f"Added the model voter {version}: {version.model} at the provider {version.provider}."
        else:
            for field in MUTABLE_FIELDS:
                setattr(version, field, getattr(candidate, field))
            validate_version(version)
            version.save(update_fields=MUTABLE_FIELDS)
            summary = f"Saved the model voter {version}, whose prompt is unchanged."
    update_vote_price(version)
    # The cutoff is a fact about the model, so a correction applies to every version that uses it.
    voter_ids = [row.voter_id for row in versions if (row.provider, row.model) == (version.provider, version.model)]
    if Voter.objects.filter(pk__in=voter_ids).exclude(knowledge_cutoff=cutoff).update(knowledge_cutoff=cutoff):
        mark_revised(project)
        summary += f" Its knowledge cutoff is now {cutoff}."
    version.voter.refresh_from_db()
    return version, summary


def _clean_text(field: str, text: str) -> str:
    # A browser submits every line break as CRLF, which would change the prompt.
    text = text.replace("\r\n", "\n").strip()
    is_storable = "\0" not in text and text == text.encode(errors="replace").decode()
    if not (is_storable if field == "instructions" else text.isprintable()):
        raise InputError.for_field(field, "write text without control characters.")
    return text


def _get_inherited_values(base: VoterVersion | None, versions: list[VoterVersion], model: str | None) -> dict[str, Any]:
    """Return the values of `base`. The prices and the cutoff come only from one of `versions` that has `model`."""
    if base is None:
        return {}
    values = {field: getattr(base, field) for field in (*VERSIONED_FIELDS, "concurrency")}
    if source := next((row for row in (base, *reversed(versions)) if row.model == (model or base.model)), None):
        prices = {"input_price": source.input_price, "output_price": source.output_price}
        values |= prices | {"knowledge_cutoff": source.voter.knowledge_cutoff}
    return values


def _build_version(project: Project, name: str, values: dict[str, Any]) -> VoterVersion:
    labels = {"prompt_labels": project.labels, "current_labels": project.labels}
    version = VoterVersion(project=project, name=name, **labels, **values)
    if not version.model:
        raise InputError.for_field("model", "give the model's name, as the provider lists it.")
    if not version.provider and len(providers := get_providers()) == 1:
        version.provider = next(iter(providers))
    get_provider(version.provider)
    if version.gives_scores and not project.settings.positive_label:
        raise InputError.for_field("gives_scores", "scores need a positive label. Choose one under Settings.")
    # The form is prefilled with the default prompt for one kind of answer, which does not suit the other.
    other_default = selectors.build_default_instructions(project, gives_scores=not version.gives_scores)
    if version.instructions in ("", _clean_text("instructions", other_default)):
        default = selectors.build_default_instructions(project, gives_scores=version.gives_scores)
        version.instructions = _clean_text("instructions", default)
    return version


def _has_same_replies(version: VoterVersion, candidate: VoterVersion) -> bool:
    is_equal = all(getattr(version, field) == getattr(candidate, field) for field in VERSIONED_FIELDS)
    return is_equal and not version.is_outdated


def _create_version(version: VoterVersion, earlier_versions: list[VoterVersion], cutoff: str) -> VoterVersion:
    version.number = earlier_versions[-1].number + 1 if earlier_versions else 1
    voter_name = version.name if version.number == 1 else f"{version.name}-v{version.number}"
    validate_voter_name(voter_name)
    if find_voter(version.project, voter_name):
        raise InputError.for_field("name", f"the project already has a voter {voter_name!r}. Choose another name.")
    version.voter = Voter.objects.create(
        project=version.project, name=voter_name, kind=Voter.Kind.PROGRAM, knowledge_cutoff=cutoff
    )
    validate_version(version)
    version.save()
    return version


def validate_version(version: VoterVersion) -> None:
    """Raise InputError if a field of `version` is invalid."""
    for field in ("input_price", "output_price", "budget"):
        if math.isnan(getattr(version, field) or 0):
            raise InputError.for_field(field, "give a number of at least 0.")
    if (version.input_price is None) != (version.output_price is None):
        missing_field = "input_price" if version.input_price is None else "output_price"
        raise InputError.for_field(missing_field, "give both prices, or neither.")
    if version.budget is not None and version.pricing is None:
        raise InputError.for_field("budget", "a budget needs the model's input and output prices.")
    version.prompt  # noqa: B018 - its constructor validates the instructions
    validate_model(version)


def update_vote_price(version: VoterVersion) -> None:
    """Store the mean cost of a reply of `version` on its voter, where the planner reads it."""
    Voter.objects.filter(pk=version.voter_id).update(vote_price=selectors.compute_reply_cost(version))


def remove_version(version: VoterVersion) -> str:
    """Delete `version` with its replies, and return a sentence for the audit log. It must have no vote and no job."""
    summary, voter = f"Removed the model voter {version}.", version.voter
    kinds = selectors.TRIAL_KIND, selectors.RUN_KIND, selectors.LIVE_KIND
    with transaction.atomic():
        # Storing a vote holds the first lock, and enqueueing a job holds the second.
        lock_row(Voter, voter.pk)
        lock_row(Project, version.project_id)
        if voter.votes.exists():
            raise InputError(f"{version} has votes, which are never deleted. To stop counting them, exclude the voter.")
        if selectors.get_jobs(version, *kinds).filter(finished_at=None).exists():
            raise InputError(f"{version} has an unfinished job. Cancel it first.")
        selectors.get_jobs(version, *kinds).delete()
        version.delete()
        Voter.objects.filter(pk=voter.pk, member=None).delete()
    return summary


def replace_label(project: Project, old_name: str, new_name: str) -> None:
    """Record that the versions of `project` now mean `new_name` where they meant `old_name`."""
    for version in project.llm_versions.all():
        version.current_labels = [new_name if label == old_name else label for label in version.current_labels]
        version.save(update_fields=["current_labels"])
