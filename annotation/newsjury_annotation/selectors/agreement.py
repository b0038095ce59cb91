"""Agreement of a project's voters with each other and with the true labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from django.db.models import Aggregate, Case, F, QuerySet, TextField, When

from newsjury_annotation.models import Outcome, Project, Story, Vote, Voter
from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.scoring import agreement


class _GroupConcat(Aggregate):
    """Concatenates a column into one string, which is read in under half the time that its rows take."""

    function = "GROUP_CONCAT"

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template="STRING_AGG((%(expressions)s)::text, ',')")


def _read_columns(project: Project, rows: QuerySet[Any], *fields: str) -> list[Ints]:
    """Return one array for each of the non-null integer `fields` of `rows`, and last the label indexes."""
    label_index = Case(*(When(label=label, then=index) for index, label in enumerate(project.labels)), default=-1)
    expressions = [*map(F, fields), label_index]
    aggregates = [_GroupConcat(expression, output_field=TextField()) for expression in expressions]
    texts = rows.aggregate(**{f"c{index}": aggregate for index, aggregate in enumerate(aggregates)})
    return [np.fromstring(text or "", np.int64, sep=",") for text in texts.values()]


@dataclass(frozen=True)
class Agreement:
    """The counted votes of a project as parallel arrays, with agreement statistics."""

    project: Project
    story_ids: Ints
    voter_ids: Ints
    group_ids: Ints
    label_indexes: Ints
    is_program: Flags

    @classmethod
    def for_project(cls, project: Project) -> "Agreement":
        """Load the counted votes on the included stories of `project`, except scores, which have no label."""
        votes = Vote.objects.for_project(project).counted().filter(score=None)
        columns = _read_columns(project, votes, "story", "voter", "group")
        omitted_ids = Story.objects.filter(project=project).omitted().values_list("id", flat=True)
        is_included = ~np.isin(columns[0], list(omitted_ids))
        story_ids, voter_ids, group_ids, label_indexes = (column[is_included] for column in columns)
        program_ids = project.voters.filter(kind=Voter.Kind.PROGRAM).values_list("id", flat=True)
        return cls(project, story_ids, voter_ids, group_ids, label_indexes, np.isin(voter_ids, list(program_ids)))

    def compute_alphas(self) -> pd.DataFrame:
        """Return Krippendorff's alpha among people, per group of people, among programs, and between the two kinds."""
        is_person = ~self.is_program
        groups = self.project.groups.values_list("id", "name")
        group_masks = {f"Group {name}": is_person & (self.group_ids == pk) for pk, name in groups}
        masks = {"Among people": is_person}
        masks |= {name: mask for name, mask in group_masks.items() if 0 < mask.sum() < is_person.sum()}
        masks |= {"Among programs": self.is_program} if self.is_program.any() else {}
        rows = [
            (name, mask.sum(), agreement.krippendorff_alpha(self.story_ids[mask], self.label_indexes[mask]))
            for name, mask in masks.items()
        ]
        if self.is_program.any():
            cross_kind_alpha = agreement.cross_alpha(self.story_ids, self.label_indexes, is_person)
            rows.append(("Between people and programs", len(self.story_ids), cross_kind_alpha))
        return pd.DataFrame(rows, columns=["group", "votes", "alpha"])

    def compute_kappas(self) -> pd.DataFrame:
        """Return Cohen's kappa per pair of voters, lowest first."""
        pairs, names = (
            agreement.pairwise_kappa(self.story_ids, self.voter_ids, self.label_indexes),
            self._get_voter_names(),
        )
        pairs = pairs.assign(first=pairs["first"].map(names), second=pairs["second"].map(names))
        return pairs.sort_values("kappa", ignore_index=True)

    def score_people(self) -> tuple[pd.DataFrame, bool]:
        """Return each person's accuracy against their peers', weakest first, and whether outcomes define accuracy."""
        story_ids, voter_ids, labels, true_labels = (
            column[~self.is_program]
            for column in (self.story_ids, self.voter_ids, self.label_indexes, self._true_labels)
        )
        is_scored, is_correct = true_labels >= 0, true_labels == labels
        if not (by_outcomes := bool(is_scored.any() and 2 * is_scored.sum() >= len(is_scored))):
            is_scored, is_correct = agreement.compare_with_majority(story_ids, labels)
        table = agreement.find_weak_voters(story_ids[is_scored], voter_ids[is_scored], is_correct[is_scored])
        return table.assign(pk=table.index, name=table.index.map(self._get_voter_names())), by_outcomes

    def score_programs(self) -> pd.DataFrame:
        """Return each program's `n` votes on stories with an outcome or people's votes, and the fraction that match."""
        if not self.is_program.any():
            return pd.DataFrame()
        matches = agreement.match_modal_labels(self.story_ids, self.label_indexes, ~self.is_program)
        matches = np.where(self._true_labels >= 0, self._true_labels == self.label_indexes, matches)
        by_voter = pd.Series(matches[self.is_program]).groupby(self.voter_ids[self.is_program])
        table = pd.DataFrame({"n": by_voter.count(), "accuracy": by_voter.mean()})
        return table.assign(name=table.index.map(self._get_voter_names())).sort_values("accuracy", ascending=False)

    @cached_property
    def _true_labels(self) -> Ints:
        """Each vote's true label index, or -1. Rulings made from the votes and sealed outcomes are ignored."""
        true_labels = np.full(len(self.story_ids), -1)
        rows = Outcome.objects.for_project(self.project).filter(target=LABEL_TARGET)
        for source in () if self.project.settings.sealed else (Outcome.Source.BLIND, Outcome.Source.UPLOAD):
            ids, stories, labels = _read_columns(self.project, rows.filter(source=source), "id", "story")
            newest = pd.Series(labels, stories).iloc[np.argsort(ids)].groupby(level=0).last()
            indexes = newest.index.get_indexer(pd.Index(self.story_ids))
            true_labels[indexes >= 0] = newest.to_numpy()[indexes[indexes >= 0]]
        return true_labels

    def _get_voter_names(self) -> dict[int, str]:
        return dict(self.project.voters.values_list("id", "name"))
