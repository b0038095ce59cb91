"""The `labels` table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from newsjury_ensemble.aggregators._program_model import MIN_SHARED_STORIES
from newsjury_ensemble.aggregators.majority import average_votes
from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.base import Evidence, Votes
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.final_labels.base_rates import has_single_label
from newsjury_ensemble.final_labels.machines import MachineVotes
from newsjury_ensemble.final_labels.people import fit_people
from newsjury_ensemble.final_labels.regression import predict_probabilities
from newsjury_ensemble.learners.registry import is_pretrained_voter
from newsjury_ensemble.predictions import Forecast, argmax_rows
from newsjury_ensemble.scoring.seal import get_sealed_mask, mask_sealed_evidence


def build_labels(evidence: Evidence, models: Sequence[Forecast] = ()) -> pd.DataFrame:
    """Return each story's final label on each target, from `evidence` and the text `models`' probabilities.

    A return is labelled only by its outcome. A story has no row while it is sealed, or if nothing is known about it.
    """
    is_visible = ~get_sealed_mask(evidence) if evidence.settings.sealed else np.ones(len(evidence.stories), bool)
    evidence = mask_sealed_evidence(evidence).drop_excluded_votes()
    tables = [_label_target(evidence, target, models, is_visible) for target in evidence.targets.values()]
    labels = dict.fromkeys(label for target in evidence.targets.values() for label in target.labels)
    columns = ["story", "target", "label", "confidence", "source", *(f"p_{label}" for label in labels), "votes"]
    return pd.concat(tables, ignore_index=True)[columns]


def _label_target(evidence: Evidence, target: Target, models: Sequence[Forecast], is_visible: Flags) -> pd.DataFrame:
    ids, votes = evidence.stories["id"], evidence.votes
    is_known = target.training_labels != NO_LABEL
    probabilities = np.full((len(ids), len(target.labels)), np.nan)
    is_checked = np.zeros(len(ids), dtype=bool)
    if not target.is_return and not is_known[is_visible].all():
        # By id, so that neither the order of rows nor the protocol changes a result.
        order: Ints = np.asarray(ids.argsort(), np.int64)
        order = order[is_visible[order]]
        trained_models = [
            replace(model, probabilities=model.probabilities[order], labels=model.labels[order])
            for model in models
            if not is_pretrained_voter(model.voter)
        ]
        pretrained = [model for model in models if is_pretrained_voter(model.voter)]
        ordered_votes = _reorder_votes(reduce(_add_as_program, pretrained, votes), order)
        true_labels = target.true_labels[order]
        probabilities[order], is_checked[order] = _infer_probabilities(ordered_votes, true_labels, trained_models)
    probabilities[is_known] = np.eye(len(target.labels))[target.training_labels[is_known]]
    labels = argmax_rows(probabilities, target.positive_index)
    has_people = np.bincount(votes.story, ~votes.is_program, len(ids)) > 0
    source_indexes = np.select([target.true_labels != NO_LABEL, is_known, has_people], [0, 1, 2], 3)
    if not target.is_return:
        outcomes = evidence.outcomes
        blind_story_ids = outcomes["story"][(outcomes["target"] == target.name) & (outcomes["source"] == "blind")]
        source_indexes[pd.Index(ids).get_indexer(pd.Index(blind_story_ids))] = 1
    table = {
        "story": ids.array,
        "target": target.name,
        "label": pd.array(target.labels, dtype="str").take(labels),
        "confidence": np.where(is_checked | is_known, probabilities.max(axis=1), np.nan),
        "source": pd.array(["outcome", "ruling", "votes", "models"], dtype="str").take(source_indexes),
        **{f"p_{label}": probabilities[:, index] for index, label in enumerate(target.labels)},
        "votes": np.diff(votes.story_offsets),
    }
    input_order = np.argsort(evidence.input_index)
    return pd.DataFrame(table).take(input_order[(is_visible & (labels != NO_LABEL))[input_order]])


def _infer_probabilities(votes: Votes, true_labels: Ints, models: Sequence[Forecast]) -> tuple[Floats, Flags]:
    """Return each story's probabilities (NaN without evidence), and whether their evidence has been validated."""
    is_program = votes.is_program
    people_votes, program_votes = votes.take(~is_program), votes.take(is_program)
    has_people = np.diff(people_votes.story_offsets) > 0
    # Outcomes of one label cannot tell a good program from one that always votes for that label.
    is_shared = (has_people | ((true_labels != NO_LABEL) & (not has_single_label(true_labels))))[program_votes.story]
    is_checked_program = np.bincount(program_votes.voter, is_shared, len(votes.voters)) >= MIN_SHARED_STORIES
    machines = MachineVotes.from_votes(program_votes.take(is_checked_program[program_votes.voter]), models)
    has_machines = np.bincount(machines.story_indexes, minlength=votes.story_count) > 0
    people = fit_people(people_votes, true_labels)
    probabilities = predict_probabilities(people, machines, true_labels)
    is_checked = np.where(has_people, people.overlap_count > 0, has_machines)
    # With nothing to check them against, the votes are reported as they were cast: the people's, else the programs'.
    fallback_votes = votes.take(~is_program | ~has_people[votes.story])
    vote_means, _ = average_votes(fallback_votes.story, fallback_votes.probabilities, votes.story_count)
    probabilities[~is_checked] = vote_means[~is_checked]
    return probabilities, is_checked


def _add_as_program(votes: Votes, model: Forecast) -> Votes:
    """Return `votes` with the predictions of a pretrained `model` appended, as an unvalidated program's."""
    stories = np.flatnonzero(model.is_answered)
    columns = {"voter": len(votes.voters), "group": 0, "is_soft": True, "seconds": np.nan, "is_excluded": False}
    return replace(
        votes,
        story=np.append(votes.story, stories),
        probabilities=np.concatenate([votes.probabilities, model.probabilities[stories]]),
        voters=(*votes.voters, model.voter),
        kinds=(*votes.kinds, "program"),
        **{name: np.append(getattr(votes, name), np.full(len(stories), value)) for name, value in columns.items()},  # type: ignore[arg-type]
    )


def _reorder_votes(votes: Votes, order: Ints) -> Votes:
    """Return the `votes` on the stories in `order`, with stories indexed by that order and voters by name."""
    story_indexes = np.full(votes.story_count, -1)
    story_indexes[order] = np.arange(len(order))
    by_name = sorted(range(len(votes.voters)), key=votes.voters.__getitem__)
    renumbered = replace(
        votes,
        story_count=len(order),
        story=story_indexes[votes.story],
        voter=np.argsort(by_name).astype(np.int64)[votes.voter],
        voters=tuple(votes.voters[index] for index in by_name),
        kinds=tuple(votes.kinds[index] for index in by_name),
    )
    rows = np.lexsort([renumbered.voter, renumbered.story])
    return renumbered.take(rows[renumbered.story[rows] >= 0])
