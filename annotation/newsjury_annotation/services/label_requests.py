"""Requests for labels on particular stories, which annotators receive before any other."""

import random
from collections.abc import Set

from newsjury_annotation.models import LabelRequest, Project
from newsjury_annotation.services.quotas import invalidate_quotas

CHUNK_SIZE = 5000


def set_label_requests(project: Project, story_ids: Set[int]) -> None:
    """Make `story_ids` the requested stories of `project`. New ones follow the existing ones, in random order.

    Call it in a transaction that holds the `Project` row lock, and call `recompute_quotas` after the commit.
    """
    stored_ids = set(project.label_requests.values_list("story", flat=True))
    added_ids, removed_ids = list(story_ids - stored_ids), list(stored_ids - story_ids)
    # In random order, the stories that are labelled at any moment are a random part of the requested ones.
    random.shuffle(added_ids)
    LabelRequest.objects.bulk_create((LabelRequest(project=project, story_id=pk) for pk in added_ids), CHUNK_SIZE)
    for start in range(0, len(removed_ids), CHUNK_SIZE):
        project.label_requests.filter(story__in=removed_ids[start : start + CHUNK_SIZE]).delete()
    if changed_ids := added_ids + removed_ids:
        invalidate_quotas(project, min(changed_ids), max(changed_ids))
