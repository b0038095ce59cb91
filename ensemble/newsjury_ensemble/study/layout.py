"""The assembly of sections into pages, and the heading above them."""

from typing import TypedDict

import pandas as pd

from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.progress import Progress, null_progress, scale_progress
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS
from newsjury_ensemble.scoring.seal import mask_sealed_period
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.signals.data import SignalData
from newsjury_ensemble.study.base import Page, Section, Standing, build_placeholder
from newsjury_ensemble.study.facets import Facets
from newsjury_ensemble.study.sections import block_evaluation, comparisons, crowd, overview, ranking, slices
from newsjury_ensemble.study.sections.ceiling import build_ceiling_section
from newsjury_ensemble.study.sections.contributions import build_contributions_section
from newsjury_ensemble.study.sections.corpus import build_corpus_sections, build_quality_section
from newsjury_ensemble.study.sections.feature_families import build_families_section
from newsjury_ensemble.study.sections.model import PANEL_MODEL, build_model_sections
from newsjury_ensemble.study.sections.network import build_network_section
from newsjury_ensemble.study.sections.sentiment import build_sentiment_section
from newsjury_ensemble.study.sections.signal import build_signal_sections
from newsjury_ensemble.study.sections.voter import voter_sections
from newsjury_ensemble.text.preprocessing import get_story_texts

TOP_RETURN_PERCENT = 30
_TITLES = {"overview": "All targets", "models": "Model details", "voters": "Voter details"}


class Heading(TypedDict):
    """The title and caveats that every result displays."""

    title: str
    badges: list[str]
    about: str
    """What the badges mean."""
    warnings: list[str]
    log: list[str]


def build_heading(settings: Settings) -> Heading:
    """Return the heading for `settings`: live or replay, simulated, forecast or not, and the seal's state."""
    title, warnings = "Forecast results", []
    if settings.reaction:
        title = "Reaction to the news"
        warnings.append(
            "Returns start at the last price before each story, so nobody could have traded on these scores."
        )
    if settings.protocol in ("cv", "textbook"):
        title = "Cross-validation" if settings.protocol == "cv" else "Textbook workflow"
        title += ": not a forecast"
        warnings.append("Models here learn from stories on both sides of the ones that they are scored on.")
    if settings.protocol == "textbook":
        warnings[-1] += " They answer only the test part, a fifth of the stories, and every voter is scored on that."
    if settings.simulated:
        warnings.append("The data is simulated: no story, price or voter in it is real.")
    badges: list[str] = [settings.mode or "replay", settings.protocol]
    badges += ["reaction"] * settings.reaction + ["simulated"] * settings.simulated
    if settings.sealed:
        badges.append("sealed")
        warnings.append(f"The test period from {settings.seal_from} is sealed. Its outcomes are in no figure here.")
    elif settings.seal_from:
        badges.append("unsealed")
    if settings.unsealing_count:
        times = "once" if settings.unsealing_count == 1 else f"{settings.unsealing_count} times"
        warnings.append(f"A test period was unsealed {times}.")
    about = _describe_protocol(settings)
    return {"title": title, "badges": badges, "about": about, "warnings": warnings, "log": list(settings.unsealings)}


def _describe_protocol(settings: Settings) -> str:
    if settings.mode == "live":
        return "Each forecast was written at its story's decision time, and never changed."
    return {
        "online": "Past news is replayed in order, and each forecast uses only what was known before it.",
        "holdout": f"Past news is replayed in order. Models learn from the first {settings.train_share:.0%} of the "
        "stories, and everyone is scored on the rest.",
    }.get(settings.protocol, "")


def pages(
    run: Run,
    board: pd.DataFrame,
    progress: Progress = null_progress,
    traits: pd.DataFrame | None = None,
    facets: Facets | None = None,
    signal_data: SignalData | None = None,
) -> list[Page]:
    """Return every page that depends on the whole of `run`, as plain JSON.

    `board` is the run's leaderboard. `traits` is indexed by voter and has a column per trait, such as age. Pass
    `facets` and `signal_data` to reuse what they have already computed. A sealed period is masked.
    """
    run = mask_sealed_period(run)
    settings, targets, facets = run.evidence.settings, run.evidence.targets, facets or Facets(run.evidence)
    main_target = _choose_main_target(run, list(targets))
    main_return_target = _choose_main_target(
        run, [name for name in targets if targets[name].is_return] or list(targets)
    )
    sections, detail_pages = dict[str, list[Section]](), dict[str, list[Section]]()
    networks, ceilings, block_scores, size_scores = list[Section](), list[Section](), [], []
    # One target at a time, so that only one target's predictions are in memory.
    for index, (name, target) in enumerate(targets.items()):
        progress(0.7 * index / len(targets), f"Studying {name}")
        standing = Standing(run, board, target, facets)
        sections[name] = _build_target_sections(standing)
        if settings.study == "board":
            continue
        if standing.story_count >= block_evaluation.MIN_STORIES:
            block_scores.append(block_evaluation.compute_block_scores(standing.active_answers).assign(target=name))
            size_scores += [block_evaluation.compute_size_scores(standing)] if target.is_return else []
        if name in (main_target, main_return_target) or settings.study == "full":
            networks.append(build_network_section(standing))
            networks += [build_network_section(standing, TOP_RETURN_PERCENT)] if target.is_return else []
            ceilings.append(build_ceiling_section(standing))
        if name == main_target:
            detail_pages = _build_detail_pages(standing, traits)
    primary_test = [overview.build_primary_test_section(run)] if settings.seal_from or settings.primary_voter else []
    if len(targets) > 1:
        summaries = {name: sections[name][0]["answer"] for name in targets}
        sections = {"overview": [overview.build_overview_section(board, summaries), *primary_test], **sections}
    else:
        sections[main_target][1:1] = primary_test
    if settings.study != "board":
        progress(0.7, "Running the study")
        if signals := build_signal_sections(signal_data or SignalData(run), board, main_return_target, settings):
            sections["signals"] = signals
        anova = block_evaluation.build_anova_section(block_scores, size_scores, bool((board["skill"] == "yes").any()))
        families = build_families_section(run, scale_progress(progress, 0.7, 0.85))
        sentiment = build_sentiment_section(run)
        sections |= {"study": _sort_placeholders_last([anova, families, *networks, sentiment, *ceilings])}
        progress(0.85, "Reading the corpus")
        corpus = [build_quality_section(run.evidence), *build_corpus_sections(facets, targets[main_target])]
        sections |= {**detail_pages, "corpus": corpus}
    titles = _TITLES | {name: name if len(targets) > 1 else "Leaderboard" for name in targets}
    return [{"key": key, "title": titles.get(key, key.capitalize()), "sections": sections[key]} for key in sections]


def _choose_main_target(run: Run, names: list[str]) -> str:
    """Return the target for expensive sections: the primary one, else `label`, else the one with most outcomes."""
    if (primary_target := run.evidence.settings.primary_target) and primary_target in names:
        return primary_target
    outcome_counts = {name: int((run.evidence.targets[name].true_labels != NO_LABEL).sum()) for name in names}
    return LABEL_TARGET if outcome_counts.get(LABEL_TARGET) else max(outcome_counts, key=outcome_counts.__getitem__)


def _build_target_sections(standing: Standing) -> list[Section]:
    """Return the sections of the leaderboard page of `standing`."""
    sections = [ranking.build_leaderboard_section(standing)]
    if sections[0].get("missing"):
        return [*sections, ranking.build_power_section(standing)]
    sections.append(ranking.build_weights_section(standing))
    if standing.settings.study == "board":
        return [*sections, ranking.build_power_section(standing)]
    sections += [
        comparisons.build_combination_section(standing),
        comparisons.build_complementarity_section(standing),
        build_contributions_section(standing),
        comparisons.build_head_to_head_section(standing),
        slices.build_kind_section(standing),
        *(slices.build_facet_section(standing, name) for name in ("period", "topic", "symbol")),
        block_evaluation.build_block_section(standing),
        *([slices.build_stress_section(standing)] if standing.target.is_return else []),
        ranking.build_power_section(standing),
    ]
    return _sort_placeholders_last(sections)


def _sort_placeholders_last(sections: list[Section]) -> list[Section]:
    return sorted(sections, key=lambda section: section.get("missing", False))


def voter_page(standing: Standing, voter: str) -> list[Section]:
    """Return the sections about `voter` on the target of `standing`. A model also gets those about its fit."""
    evidence, target, rows = standing.run.evidence, standing.target, standing.rows
    if (scores := rows[rows["voter"] == voter]).empty:
        return [build_placeholder(voter, f"There is no such voter {standing.phrase}.")]

    def get_texts(ids: list[str]) -> dict[str, str]:
        stories = evidence.stories[evidence.stories["id"].isin(ids)]
        return dict(zip(stories["id"], get_story_texts(stories), strict=True))

    weights = standing.weights[standing.weights["expert"] == voter]
    cost = evidence.settings.cost
    sections = voter_sections(standing.record(voter), scores, weights, get_texts, target.positive_label, cost)
    if scores["kind"].iloc[0] == "model":
        sections[1:1] = build_model_sections(standing.run, target.name, voter)
    return sections


def _build_detail_pages(standing: Standing, traits: pd.DataFrame | None) -> dict[str, list[Section]]:
    settings, rows = standing.settings, standing.top_rows
    votes = crowd.collect_human_votes(standing)
    models = sorted(rows["voter"][rows["kind"] == "model"], key=lambda name: name == PANEL_MODEL)
    others = list(rows["voter"][~rows["kind"].isin(COMPUTED_KINDS) | (rows["voter"] == "jury")])
    if settings.study != "full":
        models, others = models[:1], [name for name in others if name == "jury"] or others[:1]
    return {
        "crowd": [
            crowd.build_experience_section(votes, standing.phrase),
            crowd.build_traits_section(votes, traits, settings.resample_seed),
            crowd.build_best_crowd_section(standing.run, standing.board),
        ],
        "models": [section for name in models for section in voter_page(standing, name)]
        or [build_placeholder("Models", "No model has a scored answer. That takes stories with text and outcomes.")],
        "voters": [section for name in others for section in voter_page(standing, name)]
        or [build_placeholder("Voters", "No voter has a scored answer. That takes outcomes.")],
    }
