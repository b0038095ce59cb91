"""The machine: a cross-fitted ridge regression of people's labels on programs' votes, text scores and covariates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.estimation.programs import ProgramVotes
from newsjury_ensemble.estimation.text_model import FOLD_COUNT, TextModel, apply_fold_coefficients

# Ridge penalties. The programs' mean is trusted more readily than one program's difference from it.
_INTERCEPT_PENALTY = 1e-6
_MEAN_VOTE_PENALTY = 1.0
_PROGRAM_PENALTY = 12.0
_TEXT_PENALTY = 0.3
_COVARIATE_PENALTY = 5.0
_CHUNK_SIZE = 250_000


@dataclass(frozen=True)
class Machine:
    """Predicts each story with the model that was fitted without the story's fold."""

    folds: Ints
    programs: ProgramVotes
    mean_votes: Floats
    covariates: sparse.csr_array
    """Stories by indicators."""
    text_model: TextModel | None
    coefficients: Floats | None = None
    """Features by folds by labels. None before `fit`, when the prediction is the programs' mean vote."""

    def fit(self, rows: Ints, labels: Floats) -> "Machine":
        """Return the machine fitted on the stories `rows` and their one-hot `labels`."""
        blocks, block_penalties = zip(*self._build_feature_blocks(rows), strict=True)
        features = np.hstack([block.toarray() for block in blocks])
        penalties = np.diag(np.repeat(block_penalties, [block.shape[1] for block in blocks]))
        gram, moments = features.T @ features + penalties, features.T @ labels
        coefficients = []
        for fold in range(FOLD_COUNT):
            held_out = features[is_held_out := self.folds[rows] == fold]
            coefficients.append(
                np.linalg.solve(gram - held_out.T @ held_out, moments - held_out.T @ labels[is_held_out])
            )
        return replace(self, coefficients=np.stack(coefficients, axis=1))

    def predict_shares(self, rows: Ints) -> Floats:
        """Return the probability of each label for the stories `rows`."""
        label_count = self.mean_votes.shape[1]
        if self.coefficients is None:
            scores = self.mean_votes[rows]
        else:
            scores = np.zeros((len(rows), label_count))
            for start in range(0, len(rows), _CHUNK_SIZE):
                chunk, offset = slice(start, start + _CHUNK_SIZE), 0
                for block, _ in self._build_feature_blocks(rows[chunk]):
                    coefficients = self.coefficients[offset : (offset := offset + block.shape[1])]
                    scores[chunk] += apply_fold_coefficients(block, coefficients, self.folds[rows[chunk]])
        scores = np.maximum(scores, 1e-9)
        return np.asarray(scores / (scores @ np.ones(label_count))[:, None])

    def _build_feature_blocks(self, rows: Ints) -> list[tuple[sparse.csr_array, float]]:
        """Return the features of the stories `rows` in blocks, each with its penalty."""
        blocks = [(_to_sparse(np.ones((len(rows), 1))), _INTERCEPT_PENALTY)]
        if self.programs.names:
            blocks.append((_to_sparse(self.mean_votes.take(rows, axis=0)), _MEAN_VOTE_PENALTY))
            blocks.append((self.programs.to_matrix(rows), _PROGRAM_PENALTY))
        if self.text_model:
            scores = self.text_model.predict_scores(rows, self.folds[rows])
            blocks.append((_to_sparse(scores), _TEXT_PENALTY))
        if self.covariates.shape[1]:
            blocks.append((self.covariates[rows], _COVARIATE_PENALTY))
        return blocks


def _to_sparse(values: Floats) -> sparse.csr_array:
    row_count, column_count = values.shape
    entries = values.ravel(), np.tile(np.arange(column_count), row_count), np.arange(row_count + 1) * column_count
    return sparse.csr_array(entries, shape=values.shape)
