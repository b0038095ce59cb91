"""A scored run as tables and files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from newsjury_ensemble import report, tables
from newsjury_ensemble.atomic import stage_files
from newsjury_ensemble.final_labels import build_labels
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.seal import mask_sealed_period
from newsjury_ensemble.signals.table import build_signal_table


def _build_empty_forecast(label_count: int) -> Forecast:
    return Forecast("", "ensemble", np.empty((0, label_count)), np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass(frozen=True)
class Results:
    """The result of `backtest`: the unscored `run` and its `leaderboard`. Its tables omit sealed outcomes."""

    run: Run
    leaderboard: pd.DataFrame

    @property
    def outcomes(self) -> pd.DataFrame:
        return mask_sealed_period(self.run).evidence.outcomes

    @property
    def unresolved(self) -> pd.DataFrame:
        """The stories for which prices gave no outcome, with the reason."""
        return self.run.evidence.unresolved

    @property
    def weights(self) -> pd.DataFrame:
        return mask_sealed_period(self.run).weights

    @property
    def notes(self) -> list[str]:
        return self.run.notes

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The final labels. The first access fits the text models once more, on all known data."""
        return build_labels(self.run.evidence, self.run.models.final_votes if self.run.models else [])

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        return pd.concat(self.iter_forecast_tables(), ignore_index=True)

    @cached_property
    def signals(self) -> pd.DataFrame:
        """Each voter's point-in-time signal by `date` and `asset`, as alphalens reads it; empty without prices."""
        return build_signal_table(self.run)

    def iter_forecast_tables(self, targets: Iterable[str] | None = None) -> Iterator[pd.DataFrame]:
        """Yield the forecasts table for `targets` (default: all), one target and voter at a time, with all columns."""
        evidence = self.run.evidence
        labels = dict.fromkeys(label for target in evidence.targets.values() for label in target.labels)
        columns = ["story", "target", "voter", "label", *(f"p_{label}" for label in labels), "votes"]
        if any(forecast.unsure is not None for forecasts in self.run.forecasts.values() for forecast in forecasts):
            columns.append("abstains")
        columns += (story_columns := ["symbol", "decision_at"])
        for target_name in targets or self.run.forecasts:
            target_labels = pd.array(evidence.targets[target_name].labels, dtype="str")
            # A target without voters yields an empty frame, which still carries the columns.
            for forecast in self.run.forecasts[target_name] or [_build_empty_forecast(len(target_labels))]:
                rows = np.flatnonzero(forecast.is_answered)
                is_unsure = np.zeros(len(rows), dtype=bool) if forecast.unsure is None else forecast.unsure[rows]
                values = {
                    "story": evidence.stories["id"].array.take(rows),
                    "target": target_name,
                    "voter": forecast.voter,
                    "label": target_labels.take(forecast.labels[rows]),
                    **{f"p_{label}": forecast.probabilities[rows, index] for index, label in enumerate(target_labels)},
                    "votes": forecast.vote_counts[rows],
                    "abstains": pd.array(["no", "yes"], dtype="str").take(is_unsure.astype(int)),
                    **{name: evidence.stories[name].array.take(rows) for name in story_columns},
                }
                yield pd.DataFrame(values).reindex(columns=columns)

    def report(self) -> str:
        """Return the report as one self-contained HTML page."""
        return report.render(self.run, self.leaderboard)

    def save(self, output_directory: str | Path) -> None:
        """Write `report.html` and the CSV files `outcomes`, `unresolved`, `forecasts`, `labels` and `leaderboard`.

        With prices, also write `signals.parquet`. `output_directory` is created if it is missing. Existing files are
        replaced only when all are complete.
        """
        output_directory = Path(output_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        frames_by_name = {
            "outcomes": [self.outcomes],
            "unresolved": [self.unresolved],
            "forecasts": self.iter_forecast_tables(),
            "labels": [self.labels],
            "leaderboard": [self.leaderboard],
        }
        with stage_files(output_directory) as staging_directory:
            for name, frames in frames_by_name.items():
                with (staging_directory / f"{name}.csv").open("wb") as file:
                    file.writelines(tables.write(frames))
            if len(self.run.evidence.prices):
                self.signals.to_parquet(staging_directory / "signals.parquet")
            (staging_directory / "report.html").write_text(self.report(), encoding="utf-8")
