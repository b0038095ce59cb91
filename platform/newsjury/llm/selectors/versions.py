"""Finding a version, its default prompt, its jobs and its totals."""

from dataclasses import dataclass

from django.db.models import Avg, Case, Count, F, Q, QuerySet, When

from newsjury.jobs.models import Job
from newsjury.llm.models import ABSTENTION_DESCRIPTIONS, Reply, VoterVersion
from newsjury.llm.providers import get_provider
from newsjury.llm.selectors.stories import filter_unanswered, get_run_stories, load_prompt_stories
from newsjury_annotation.models import Gold, Project, Story
from newsjury_ensemble import llm
from newsjury_ensemble.exceptions import InputError

TRIAL_KIND, RUN_KIND, LIVE_KIND = "llm-try", "llm-run", "llm-live"
JOB_KINDS_BY_ACTION = {"try": TRIAL_KIND, "run": RUN_KIND}


@dataclass(frozen=True)
class Totals:
    """The counts and costs of one version."""

    vote_count: int
    remaining_count: int
    """The stories that a run would send."""
    abstention_counts: dict[str, int]
    """By reason."""
    reply_cost: float | None
    """The mean cost of a finished reply, or None without prices or replies."""

    @property
    def remaining_cost(self) -> float | None:
        return None if self.reply_cost is None else self.reply_cost * self.remaining_count

    @property
    def cost_per_thousand(self) -> float | None:
        return None if self.reply_cost is None else self.reply_cost * 1000

    @property
    def abstention_rows(self) -> list[tuple[str, int]]:
        return [(ABSTENTION_DESCRIPTIONS[reason], count) for reason, count in self.abstention_counts.items()]


def format_amount(amount: float) -> str:
    """Return `amount` of money with two decimals, or with two significant digits if it is under 0.1."""
    if not 0 < amount < 0.1:
        return f"{max(amount, 0):,.2f}"
    return f"{float(f'{amount:.2g}'):.10f}".rstrip("0").removesuffix(".")


def get_versions(project: Project) -> QuerySet[VoterVersion]:
    """Return the versions of all model voters of `project`."""
    return project.llm_versions.select_related("voter")


def find_version(project: Project, name: str | None, number: int | None = None) -> VoterVersion:
    """Return version `number` (default: the latest) of the model voter `name` (default: the only one) of `project`."""
    versions = list(get_versions(project))
    names = list(dict.fromkeys(version.name for version in versions))
    if not names:
        raise InputError(f"{project.slug} has no model voter. Add one with: newsjury llm add {project.slug}")
    if name is None and len(names) > 1:
        raise InputError(f"Name one of the model voters: {', '.join(names)}.")
    key = (name or names[0]).casefold()
    matches = [version for version in versions if version.name.casefold() == key]
    matches = matches or [version for version in versions if version.voter.name.casefold() == key]
    if matches := [version for version in matches if number in (None, version.number)]:
        return matches[-1]
    raise InputError(f"{project.slug} has no such model voter or version. See: newsjury llm list {project.slug}")


def build_default_instructions(project: Project, *, gives_scores: bool = False) -> str:
    """Return a prompt from the question, labels, guidelines and practice stories of `project`."""
    question = project.question or "Which label fits the story?"
    guidelines = project.guidelines.all()[0].text
    if gives_scores:
        scale = f'Give 1 if the label "{project.settings.positive_label}" clearly fits, -1 for its opposite, and 0 for'
        return llm.build_instructions(f"{question} {scale} a neutral story.", project.labels, guidelines)
    stories = Story.objects.for_project(project).filter(gold__practice=True, excluded=False).order_by("pk")
    answers = Gold.objects.filter(story__in=stories).in_bulk()
    examples = [
        llm.Example(story, answer.label, answer.reason)
        for story, _ in load_prompt_stories(project, stories)
        if (answer := answers.get(int(story.id)))
    ]
    return llm.build_instructions(question, project.labels, guidelines, examples)


def build_voter(version: VoterVersion) -> llm.Voter:
    """Return the library's voter for `version`. Raise InputError if it may not be sent any story."""
    if version.voter.excluded:
        raise InputError(f"{version} is excluded. Include it again under People first.")
    if version.is_outdated:
        raise InputError(f"The project's labels have changed since {version} was added. Save it as a new version.")
    provider = get_provider(version.provider)
    return llm.Voter(provider, version.model, version.prompt, version.pricing, version.max_output_tokens)


def get_jobs(version: VoterVersion, *kinds: str) -> QuerySet[Job]:
    """Return the jobs of `version`, newest first, that have one of `kinds` (default: trials and runs)."""
    kinds = kinds or (TRIAL_KIND, RUN_KIND)
    return Job.objects.filter(project=version.project_id, kind__in=kinds, arguments__version=version.pk)


def compute_reply_cost(version: VoterVersion) -> float | None:
    """Return the mean cost of a finished reply of `version` at its current prices, or None if that is unknown."""
    if (pricing := version.pricing) is None:
        return None
    token_cost = (
        F("input_tokens") * float(pricing.input_price) + F("output_tokens") * float(pricing.output_price)
    ) / 1e6
    # A server that reports no token counts is charged the upper bound, which is in `cost`.
    cost = Case(When(Q(input_tokens=0, output_tokens=0), then=F("cost")), default=token_cost)
    mean_cost: float | None = version.replies.filter_finished().aggregate(mean=Avg(cost))["mean"]
    return mean_cost


def get_abstentions(version: VoterVersion) -> QuerySet[Reply]:
    """Return the abstentions of `version`. A story that a running job has claimed is not one yet."""
    running_ids = Job.objects.filter(finished_at=None, state=Job.State.RUNNING).values("pk")
    return version.replies.exclude(abstention="").exclude(abstention="interrupted", job_id__in=running_ids)


def compute_totals(version: VoterVersion) -> Totals:
    """Return the `Totals` of `version`."""
    abstentions = get_abstentions(version)
    return Totals(
        vote_count=version.voter.votes.counted().count(),
        remaining_count=filter_unanswered(version, get_run_stories(version.project)).count(),
        abstention_counts=dict(abstentions.values_list("abstention").annotate(count=Count("pk")).order_by("-count")),
        reply_cost=compute_reply_cost(version),
    )
