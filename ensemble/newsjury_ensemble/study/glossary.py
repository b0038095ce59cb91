"""Definitions of the voter names and metrics on a page, for a reader who has not seen the manual."""

from collections.abc import Iterable

from newsjury_ensemble.settings.models import FAMILY_DESCRIPTIONS, LEARNER_DESCRIPTIONS
from newsjury_ensemble.voter_names import is_before_cutoff

_SCORES = {
    "voter": "Whoever answers: a person, a group, a text model, a program, or an ensemble that combines them.",
    "target": "What is forecast: a story's true label, or whether its price is higher after a time, such as 5m "
    "(five minutes), 1h or 1d.",
    "MCC": "The correlation of answers with outcomes (Matthews'). 1 is no mistake, and 0 is guessing. It is blank for "
    "a voter who gave every story the same label.",
    "skill": "Answers that agree with outcomes more than luck explains, given how many voters and targets were "
    "compared. Labels are tested by MCC, and probabilities by AUC, or on returns by IC.",
    "coverage": "The share of the scored stories that the voter answered.",
    "precision, recall, F1": "How many positive answers were right, how many positive stories were found, and a mean "
    "of the two.",
    "AUC": "How often a positive story was given a higher probability than another one. 0.5 is guessing.",
    "Brier, log loss": "How far the probabilities were from the outcomes. Lower is better.",
    "Brier skill": "The share of the base rate's Brier score that the voter avoids. 1 is perfect, and 0 is no better "
    "than always giving the base rate: how common each label is.",
    "peer score": "How much lower the voter's Brier score is than the other people's and programs' on its stories.",
    "IC": "The rank correlation (Spearman's) of the probability of a rise with the return. 0 is guessing.",
    "shared": "The score on the stories that the computed voters all answered, by which they are ranked.",
    "same as": "The voter whose answers this row merely repeats, as a group of one does.",
    "block": "Stories that count as one piece of evidence, such as those of one day, when prices move together.",
}
_VOTERS = {
    "jury": "The combined answer of all people and models, each trusted by their record.",
    "majority": "Everyone's votes, counted equally.",
    "group:": "The majority of that group.",
    "best-crowd": "The majority of the crowd's better half, by their mistakes so far.",
    "dawid-skene": "The votes, each weighed by how that person tends to err.",
    "ew": "Exponential weights: groups and models, each weighed by what following them has earned.",
    "ew-humans": "The same over groups alone.",
    "ew-machines": "The same over models and programs alone.",
    **{f"model:{name}": f"{about}, trained on the texts and outcomes." for name, about in LEARNER_DESCRIPTIONS.items()},
    "model:panel": "A text model that learns to vote as the people do.",
    "model:final": "A text model that learns the final labels, from people's and programs' votes.",
    "before cutoff": "A language model's votes on stories published before its knowledge cutoff, or on all replayed "
    "stories if that is unknown. It may have read what followed, so they earn no skill and enter no ensemble.",
}
JURY_METHODS = {
    "regression": "Learns a weight for each voter and group from the outcomes.",
    "reliability": "Weighs each vote by how that person tends to err.",
    "mean vote": "The votes' average. People who vote as a bloc count as one.",
    "single voters": "Follows the voters whose own record is best.",
    "text": "The text models alone.",
    "base rate": "How common each label has been.",
}


def define_families(combinations: Iterable[str]) -> dict[str, str]:
    """Return the definitions of the feature families in `combinations`, such as `bow+affect`."""
    present = {name for combination in combinations for name in combination.split("+")}
    return {name: f"{about}." for name, about in FAMILY_DESCRIPTIONS.items() if name in present}


def define_terms(voters: Iterable[str]) -> dict[str, str]:
    """Return the definitions of the metrics, and of the computed voters among `voters`."""
    present = {"group:" if name.startswith("group:") else name for name in voters}
    present |= {"before cutoff" for name in present if is_before_cutoff(name)}
    return _SCORES | {
        name + "…" * name.endswith(":"): description for name, description in _VOTERS.items() if name in present
    }
