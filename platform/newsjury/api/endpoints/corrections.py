"""The operations that correct mistakes: undoing imports, and changing labels, stories and rulings."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest
from ninja import Query, Status

from newsjury.api import schemas
from newsjury.api.endpoints import build_operation_options, get_project, log_request
from newsjury.api.schemas import Correction, ImportNumber, ImportPage, JobOut, UndoPreview
from newsjury.transfer.services import change_labels, enqueue_undo
from newsjury_annotation.api import router
from newsjury_annotation.models import Role
from newsjury_annotation.permissions import get_api_member
from newsjury_annotation.selectors.imports import MAX_IMPORT_NUMBER, get_import, get_import_numbers, get_imports
from newsjury_annotation.selectors.stories import StoryFilter, get_story
from newsjury_annotation.services import story_edits
from newsjury_annotation.services.gold import mark_as_gold, unmark_gold
from newsjury_annotation.services.rulings import describe_ruling, record_ruling

ADMIN_ACCESS = build_operation_options(Role.ADMIN, "correcting")
PAGE_SIZE = 100


def _log_correction(request: HttpRequest, text: str) -> dict[str, str]:
    return {"detail": log_request(request, text)}


@router.get("/projects/{slug}/imports", response=ImportPage, summary="List imports, newest first", **ADMIN_ACCESS)
def list_imports(request: HttpRequest, slug: str, before: Query[ImportNumber | None] = None) -> Any:
    project = get_project(request)
    numbers = get_import_numbers(project, feeds=True).filter(number__lt=before or MAX_IMPORT_NUMBER)
    page = list(numbers[: PAGE_SIZE + 1])
    next_path = f"{request.path}?before={page[-2]}" if len(page) > PAGE_SIZE else None
    return {"items": get_imports(project, page[:PAGE_SIZE]), "next": next_path}


@router.get("/projects/{slug}/import-undo", response=UndoPreview, summary="Preview undoing an import", **ADMIN_ACCESS)
def preview_undo(request: HttpRequest, slug: str, number: Query[ImportNumber | None] = None) -> Any:
    from newsjury_annotation.services.undo import plan_undo

    project = get_project(request)
    record = get_import(project, number)
    return {"number": record.number, "changes": asdict(plan_undo(project, record))}


@router.post("/projects/{slug}/import-undo", response={202: JobOut}, summary="Undo an import", **ADMIN_ACCESS)
def undo_import(request: HttpRequest, slug: str, body: schemas.UndoRequest) -> Any:
    member = get_api_member(request)
    return Status(202, enqueue_undo(member.project, body.number, member.user.username))


@router.post("/projects/{slug}/labels/rename", response=Correction, summary="Rename a label", **ADMIN_ACCESS)
def rename_label(request: HttpRequest, slug: str, body: schemas.LabelRenaming) -> Any:
    return _log_correction(request, change_labels(get_project(request), "rename", body.label, body.name))


@router.post("/projects/{slug}/labels/add", response=Correction, summary="Add a label", **ADMIN_ACCESS)
def add_label(request: HttpRequest, slug: str, body: schemas.NewLabel) -> Any:
    return _log_correction(request, change_labels(get_project(request), "add", body.name))


@router.post("/projects/{slug}/labels/merge", response=Correction, summary="Merge two labels", **ADMIN_ACCESS)
def merge_labels(request: HttpRequest, slug: str, body: schemas.LabelMerge) -> Any:
    return _log_correction(request, change_labels(get_project(request), "merge", body.label, body.into))


@router.post("/projects/{slug}/stories/edit", response=Correction, summary="Edit a story", **ADMIN_ACCESS)
def edit_story(request: HttpRequest, slug: str, body: schemas.StoryEdit) -> Any:
    """A field that is left out keeps its value, and an empty one is cleared."""
    values = body.dict(exclude_none=True)
    story = get_story(get_project(request), values.pop("story"))
    return _log_correction(request, story_edits.edit_story(story, **values))


@router.post("/projects/{slug}/stories/gold", response=Correction, summary="Set a gold answer", **ADMIN_ACCESS)
def make_story_gold(request: HttpRequest, slug: str, body: schemas.GoldAnswer) -> Any:
    story = get_story(get_project(request), body.story)
    return _log_correction(request, mark_as_gold(story, body.label, body.reason, practice=body.practice))


@router.post("/projects/{slug}/stories/ordinary", response=Correction, summary="Remove a gold answer", **ADMIN_ACCESS)
def make_story_ordinary(request: HttpRequest, slug: str, body: schemas.StoryReference) -> Any:
    return _log_correction(request, unmark_gold(get_story(get_project(request), body.story)))


@router.post("/projects/{slug}/stories/rule", response=Correction, summary="Record or change a ruling", **ADMIN_ACCESS)
def rule_on_story(request: HttpRequest, slug: str, body: schemas.Ruling) -> Any:
    member = get_api_member(request)
    ruling = record_ruling(get_story(member.project, body.story), body.label, member.voter)
    return _log_correction(request, describe_ruling(ruling))


def _set_excluded(request: HttpRequest, selection: schemas.StorySelection, *, excluded: bool) -> Any:
    project, conditions = get_project(request), StoryFilter(**selection.dict())
    return _log_correction(request, story_edits.set_stories_excluded(project, conditions, excluded=excluded))


@router.post("/projects/{slug}/stories/exclude", response=Correction, summary="Exclude stories", **ADMIN_ACCESS)
def exclude_stories(request: HttpRequest, slug: str, body: schemas.StorySelection) -> Any:
    """Excludes the stories that meet every condition. At least one is required."""
    return _set_excluded(request, body, excluded=True)


@router.post("/projects/{slug}/stories/include", response=Correction, summary="Include stories again", **ADMIN_ACCESS)
def include_stories(request: HttpRequest, slug: str, body: schemas.StorySelection) -> Any:
    return _set_excluded(request, body, excluded=False)
