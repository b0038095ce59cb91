"""The demo project: a simulated newsroom with results, and some unlabelled stories."""

from datetime import timedelta

from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Company, Project, Role, User
from newsjury_annotation.services.members import add_member
from newsjury_annotation.services.projects import create_project, save_group, save_guidelines

DEMO_SLUG = "demo"
STORY_COUNT, UNLABELLED_STORY_COUNT, DAY_COUNT = 700, 100, 25
GUIDELINES = """Every company, story, price and voter in this project is simulated.

Vote positive if the story should lift the company's share price in the next minutes, and non-positive if not."""


def find_demo_project() -> Project | None:
    """Return the demo project, or None if it does not exist or a real project has its slug."""
    project = Project.objects.filter(slug=DEMO_SLUG).first()
    return project if project and project.simulated else None


def add_demo_admin(user: User) -> None:
    """Make `user` an admin of the demo project, if it exists, in its `crowd` group so that they can label."""
    if project := find_demo_project():
        add_member(project, user.username, Role.ADMIN, "crowd")


def create_demo_project() -> None:
    """Create the missing parts of the demo project. Its training job is enqueued last, and marks it as complete."""
    project = find_demo_project()
    if project.jobs.exists() if project else Project.objects.filter(slug=DEMO_SLUG).exists():
        return
    from newsjury_annotation.imports import import_table
    from newsjury_annotation.services.gold import create_gold_story
    from newsjury_ensemble.simulate import newsroom
    from newsjury_ensemble.simulate.headlines import COMPANIES

    if project is None:
        settings = {"features": "bow", "models": "lr,nb,svm,cart", "timezone": "America/New_York"}
        project = create_project(DEMO_SLUG, "Simulated newsroom", live=False, simulated=True, **settings)
        project.question = "Will this lift the share price?"
        project.save()
        save_guidelines(project, GUIDELINES)
        save_group(project, "crowd", batch_size=20, rest=timedelta(seconds=30))
        Company.objects.bulk_create(Company(project=project, symbol=key, name=name) for key, name in COMPANIES.items())
        headline, reason = "Brambling Air cuts its fuel bill", "Lower costs mean higher profit, whatever the verb."
        create_gold_story(project, headline, "", "BRMB", "positive", reason, practice=True)
    dataset = newsroom(STORY_COUNT, days=DAY_COUNT)
    voted_story_ids = dataset.stories["id"][:-UNLABELLED_STORY_COUNT]
    votes = dataset.votes[dataset.votes["story"].isin(voted_story_ids)]
    for kind, table in {**dataset.tables, "votes": votes}.items():
        import_table(project, kind, table, name=f"simulated {kind}")
    for user in User.objects.filter(is_superuser=True):
        add_demo_admin(user)
    enqueue_job("train", project)
