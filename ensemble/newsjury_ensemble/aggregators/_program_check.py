"""Whether the programs' answers are accurate enough to be used without a person's vote."""

import math

import numpy as np

from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.stopping import PILOT_PERSON_COUNT

WINDOW_SIZE = 500
MAX_ERROR_RATIO = 3.0
"""On one story, the programs' probability of error may be this many times what `route_confidence` allows."""
MEAN_ERROR_RATIO = 1.15
"""The non-inferiority margin: the same ratio, for the mean over all stories that the programs answer alone."""
Z_SCORE = 1.645
"""Of a one-sided test at 5%."""


class ProgramCheck:
    """The programs' confidence on the latest stories, and their record in the latest disagreements with a person.

    A story that is hard for programs is hard for people too, so a vote corrects few answers unless the programs are
    close to a tie. The error is therefore limited on average, and only loosely on each story.
    """

    def __init__(self) -> None:
        self._confidences = np.zeros(WINDOW_SIZE)
        self._disagreements = np.zeros((WINDOW_SIZE, 2))
        """The programs' confidence, and 1 if another person agreed with the person, or -1 if with the programs."""
        self._story_count = self._disagreement_count = 0

    def add_story(self, probabilities: Floats, people_votes: VoteArrays, *, is_pilot: bool) -> None:
        """Record the programs' `probabilities` for one story, and compare them with its first two `people_votes`."""
        confidence, label = float(probabilities.max()), int(probabilities.argmax())
        if not is_pilot:
            self._confidences[self._story_count % WINDOW_SIZE] = confidence
            self._story_count += 1
        if len(people_votes.voters) < PILOT_PERSON_COUNT:
            return
        first, second = people_votes.probabilities[:PILOT_PERSON_COUNT].argmax(axis=1).tolist()
        margin: float = (second == first) - (second == label)
        # After the pilot, whether a second person is asked depends on the first, so their roles cannot be swapped.
        if is_pilot:
            margin = (margin + (first == second) - (first == label)) / 2
        if margin:
            self._disagreements[self._disagreement_count % WINDOW_SIZE] = confidence, margin
            self._disagreement_count += 1

    def is_sufficient(self, confidence: float, route_confidence: float) -> bool:
        """Return whether programs with `confidence` may answer alone under the setting `route_confidence`."""
        max_error = 1 - route_confidence
        if confidence < (min_confidence := 1 - MAX_ERROR_RATIO * max_error):
            return False
        accepted = self._confidences[self._confidences >= confidence]
        if 1 - (float(accepted.sum()) + confidence) / (len(accepted) + 1) > MEAN_ERROR_RATIO * max_error:
            return False
        z_score = self._test_person_advantage(confidence)
        # If a person is better overall, a few confident stories without a disagreement do not show the opposite.
        return z_score < (-Z_SCORE if self._test_person_advantage(min_confidence) > Z_SCORE else Z_SCORE)

    def _test_person_advantage(self, min_confidence: float) -> float:
        """Return the z-score of a sign test that a person beats the programs where they have `min_confidence`."""
        margins = self._disagreements[self._disagreements[:, 0] >= min_confidence, 1]
        return float(margins.sum()) / math.sqrt(max(float(margins @ margins), 1))
