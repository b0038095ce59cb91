"""A sliding window of label votes, which EM and the search for copiers read."""

from typing import Self

import numpy as np

from newsjury_ensemble.aggregators._kernels import compile_kernel, grow_array
from newsjury_ensemble.arrays import Flags, Floats, Ints

MAX_VOTES = 200_000
MAX_STORIES = 20_000


class VoteHistory:
    """A window of stories. When full it drops its older half, which bounds its size and the cost of a refit."""

    def __init__(self, label_count: int) -> None:
        self.dropped_count = 0
        self.size = 0
        self.starts: Ints = np.zeros(1, dtype=np.int64)
        """The story in row `i` has the votes `starts[i]:starts[i + 1]`."""
        self.voters: Ints = np.zeros(0, dtype=np.int64)
        self.labels: Ints = np.zeros(0, dtype=np.int64)
        self.posteriors: Floats = np.zeros((0, label_count))
        """The label probabilities with which each story was last counted."""
        self.is_resolved: Flags = np.zeros(0, dtype=bool)
        self._vote_count = 0

    @classmethod
    def from_arrays(cls, starts: Ints, voters: Ints, labels: Ints, posteriors: Floats, is_resolved: Flags) -> Self:
        """Return a history of any size that holds these arrays, without copying them."""
        history = cls(posteriors.shape[1])
        history.starts, history.voters, history.labels, history.posteriors = starts, voters, labels, posteriors
        history.is_resolved, history.size, history._vote_count = is_resolved, len(posteriors), len(voters)
        return history

    def add_story(self, voters: Ints, labels: Ints, posterior: Floats) -> int:
        """Append a story's votes and `posterior`, and return its index among all stories ever added."""
        if self.size >= MAX_STORIES or self._vote_count >= MAX_VOTES:
            self._drop_oldest((self.size + 1) // 2)
        end = self._vote_count + len(voters)
        if end > len(self.voters) or self.size >= len(self.posteriors):
            self.voters, self.labels = grow_array(self.voters, end), grow_array(self.labels, end)
            self.posteriors = grow_array(self.posteriors, self.size + 1)
            self.is_resolved = grow_array(self.is_resolved, self.size + 1)
            self.starts = grow_array(self.starts, len(self.posteriors) + 1)
        _append_story(self._vote_count, self.voters, self.labels, self.posteriors[self.size], voters, labels, posterior)
        self.starts[self.size + 1] = end
        self.size, self._vote_count = self.size + 1, end
        return self.dropped_count + self.size - 1

    def _drop_oldest(self, count: int) -> None:
        start = int(self.starts[count])
        self.starts = self.starts[count : self.size + 1] - start
        self.voters = self.voters[start : self._vote_count].copy()
        self.labels = self.labels[start : self._vote_count].copy()
        self.posteriors = self.posteriors[count : self.size].copy()
        self.is_resolved = self.is_resolved[count : self.size].copy()
        self.dropped_count += count
        self.size = self.size - count
        self._vote_count = self._vote_count - start


@compile_kernel
def _append_story(
    start: int, all_voters: Ints, all_labels: Ints, out: Floats, voters: Ints, labels: Ints, posterior: Floats
) -> None:
    for vote in range(len(voters)):
        all_voters[start + vote], all_labels[start + vote] = voters[vote], labels[vote]
    for label in range(len(posterior)):
        out[label] = posterior[label]
