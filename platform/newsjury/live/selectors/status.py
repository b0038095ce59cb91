"""Whether each input of a live project is arriving. It reads only a few of the latest rows."""

from typing import Any

from django.db.models import Max

from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury.jobs.workers import has_workers
from newsjury_annotation.models import PriceBlock, Project, Story, Vote


def get_live_status(project: Project) -> dict[str, Any]:
    """Return the latest story, prices, vote and training of `project`, and its failing feeds."""
    stories = Story.objects.for_project(project).filter(decision_at__isnull=False).order_by("-decision_at")
    uploads = project.uploads.filter(kind="prices", done=True).exclude(added=0).order_by("-id")
    upload = PriceBlock.objects.filter(project=project).exists() and uploads.first()
    bars = upload and PriceBlock.objects.filter(upload=upload).aggregate(last=Max("last"))
    training = get_current_training(project)
    return {
        "has_workers": has_workers("short"),
        "story": stories.only("received_at").first(),
        "failing_feeds": project.feeds.exclude(error=""),
        "prices": upload,
        "last_bar": bars and bars["last"],
        "voted_at": Vote.objects.filter(project=project).order_by("-id").values_list("voted_at", flat=True).first(),
        "training": training,
        "has_models": bool(training and training.outcome_count and training.settings.get("models")),
    }
