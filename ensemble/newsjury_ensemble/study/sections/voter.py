"""A voter's page, built from that voter's record alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.scoring import metrics
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS
from newsjury_ensemble.scoring.metrics import compute_auc, compute_mcc, count_cells
from newsjury_ensemble.signals.portfolio import BASIS_POINT
from newsjury_ensemble.study import formatting
from newsjury_ensemble.study.base import Section, VoterRecord, build_placeholder
from newsjury_ensemble.study.formatting import Columns, Table, build_table, format_stories, get_story_axis, select_rows
from newsjury_ensemble.study.sections.ranking import describe_score, list_display_columns
from newsjury_ensemble.targets import is_return_target

MAX_MISTAKES = 20
WEIGHT_COLUMNS = ("ensemble", "position", "decision_at", "weight")

TextLookup = Callable[[list[str]], Mapping[str, str]]
"""Looks up the texts of a few stories by id."""


def voter_sections(
    record: pd.DataFrame,
    scores: pd.DataFrame,
    weights: pd.DataFrame,
    texts: TextLookup,
    positive: str | None,
    cost: float,
) -> list[Section]:
    """Return the sections about one voter on one target.

    `record` is the voter's rows of `Standing.record`, `scores` their leaderboard row, and `weights` their rows of
    `Standing.weights`. `texts` maps story ids to texts, `positive` is the target's positive label, and `cost` is in
    basis points per trade.
    """
    row = {str(name): value for name, value in scores.to_dict("records")[0].items()}
    history = {name: weights[name].to_numpy() for name in WEIGHT_COLUMNS}
    history["decision_at"] = formatting.to_utc_array(weights["decision_at"])
    return VoterPage(VoterRecord.from_frame(record), row, history, positive).build_sections(texts, cost)


@dataclass(frozen=True)
class VoterPage:
    """Builds the sections of `voter_sections` from arrays, which is fast enough to do per request."""

    record: VoterRecord
    scores: Mapping[str, Any]
    weights: Columns
    """With the columns in `WEIGHT_COLUMNS`."""
    positive: str | None
    url_prefix: str = ""
    """The prefix of the tables' download URLs. If it is empty, they embed their CSV."""

    def build_sections(self, get_texts: TextLookup, cost: float | None) -> list[Section]:
        """Return the page's sections. The trading section is omitted if `cost` is None."""
        title = f"{self.scores['voter']}, {self.scores['target']}"
        if not len(self.record.predicted_labels):
            return [build_placeholder(title, "None of this voter's answers is on a scored story with an outcome.")]
        return [
            self._build_summary_section(title),
            self._build_curves_section(),
            self._build_history_section(),
            *([] if cost is None else [build_trading_section(compute_trades(self.record), cost, self.url_prefix)]),
            self._build_topics_section(),
            self._build_mistakes_section(get_texts),
        ]

    def _fold_table(self, caption: str, columns: Columns) -> Table:
        return build_table(caption, columns, folded=True, url_prefix=self.url_prefix)

    def _count_by_part(self, rows: Ints | slice, part_index: Ints, part_count: int) -> Ints:
        """Return `part_count` confusion matrices of `rows`, each of which belongs to the part in `part_index`."""
        size, true_labels = len(self.record.stories.labels), self.record.stories.true_labels
        return count_cells((part_count, size, size), part_index, true_labels[rows], self.record.predicted_labels[rows])

    def _build_summary_section(self, title: str) -> Section:
        row, labels = self.scores, list(self.record.stories.labels)
        columns = list_display_columns(row["ranked_by"], is_return_target(row["target"]))
        counts = count_cells((len(labels), len(labels)), self.record.stories.true_labels, self.record.predicted_labels)
        predicted_counts = {f"said {label}": column for label, column in zip(labels, counts.T, strict=True)}
        scores = {name: [value] for name, value in row.items()}
        skill = "skill" if row["skill"] == "yes" else "no skill"
        answer = f"{row['voter']} shows {skill}: {describe_score(row)}, on {format_stories(row['n'])}."
        return {
            "title": title,
            "answer": answer + f" It repeats {row['same_as']}." * isinstance(row["same_as"], str),
            "opens": True,
            "charts": [charts.plot_confusion("Confusion matrix", counts, labels)],
            "tables": [
                build_table("Scores", scores, {name: scores[name] for name in columns}, url_prefix=self.url_prefix),
                self._fold_table("Confusion matrix", {"outcome": labels, **predicted_counts}),
            ],
        }

    def _build_curves_section(self) -> Section:
        title, labels, kind = "ROC, calibration and threshold", self.record.stories.labels, self.scores["kind"]
        label = self.positive or labels[0]
        indexes = list(dict.fromkeys([labels.index(label), *range(len(labels))]))[: 1 if len(labels) == 2 else 6]
        probabilities, true_labels = self.record.probabilities, self.record.stories.true_labels
        roc_inputs = {labels[k]: (probabilities[:, k], true_labels == k) for k in indexes}
        scores, is_positive = roc_inputs[label]
        if is_positive.all() or not is_positive.any():
            return build_placeholder(title, f"This needs stories that turned out {label}, and stories that did not.")
        chart, points = plot_roc_curves("ROC curve, each label against the rest", roc_inputs)
        bins = metrics.compute_calibration_curve(scores, is_positive)
        sweep, auc = metrics.sweep_thresholds(scores, is_positive), compute_auc(scores, is_positive)
        error = np.abs(bins["probability"] - bins["observed"]) @ bins["n"] / len(scores)
        answer = f"For {label}, AUC is {auc:.2f}, and the probabilities are off by {error:.2f} on average."
        lines = [charts.Line("observed", bins["probability"], bins["observed"], kind)]
        lines.append(charts.Line("perfect", [0, 1], [0, 1], "guide"))
        caption = f"Calibration for {label}"
        figures = [chart, charts.plot_lines(caption, lines, "Probability given", "Share that came true")]
        tables = [self._fold_table("ROC curve", points), self._fold_table("Calibration", bins)]
        # Votes that are labels score the same at every threshold.
        if len(set(sweep["accuracy"].tolist())) > 1 and not np.isnan(sweep["mcc"]).all():
            answer += f" In hindsight the best threshold is {sweep['threshold'][np.nanargmax(sweep['mcc'])]:.2f}."
            lines = [charts.Line(name, sweep["threshold"], sweep[name]) for name in list(sweep)[1:]]
            figures.append(charts.plot_lines(f"Scores by the threshold for {label}", lines, "Threshold", "Score"))
            tables.append(self._fold_table("Threshold sweep", sweep))
        return {"title": title, "answer": answer, "charts": figures, "tables": tables}

    def _build_history_section(self) -> Section:
        title, stories, kind = "Score and weight over time", self.record.stories, self.scores["kind"]
        if (n := len(stories.true_labels)) < 2 * MIN_BLOCKS:
            return build_placeholder(title, f"This needs {2 * MIN_BLOCKS} scored answers.")
        window = max(n // 5, MIN_BLOCKS)
        ends = window + charts.get_sample_indexes(n - window + 1, 40)
        starts = np.concatenate([0 * ends, ends - window, [0, n // 2]])
        stops = np.concatenate([ends, ends, [n // 2, n]])
        # Count once between edges, so that each window is a difference of two cumulative sums.
        edges = np.unique([starts, stops])
        parts = np.repeat(np.arange(1, len(edges)), np.diff(edges))
        totals = self._count_by_part(slice(None), parts, len(edges)).cumsum(axis=0)
        scores = compute_mcc(totals[edges.searchsorted(stops)] - totals[edges.searchsorted(starts)])
        cumulative, recent, halves = np.split(scores, [len(ends), -2])
        x_columns: Columns = {"position": stories.position[ends - 1], "decision_at": stories.decision_at[ends - 1]}
        x, x_title = get_story_axis(x_columns["position"], x_columns["decision_at"])
        lines = [charts.Line("so far", x, cumulative, kind), charts.Line(f"last {window:,}", x, recent, kind)]
        figures = [charts.plot_lines("MCC over time", lines, x_title, "MCC")]
        tables = [self._fold_table("MCC over time", {**x_columns, "mcc_so_far": cumulative, "recent_mcc": recent})]
        if len(ensembles := self.weights["ensemble"]):
            x, x_title = get_story_axis(self.weights["position"], self.weights["decision_at"])
            lines = [
                charts.Line(name, x[ensembles == name], self.weights["weight"][ensembles == name], "ensemble")
                for name in sorted(set(ensembles))
            ]
            figures.append(charts.plot_lines("Weight in each ensemble", lines, x_title, "Weight"))
            tables.append(self._fold_table("Weight over time", self.weights))
        first, second = ("undefined" if np.isnan(value) else f"{value:z.2f}" for value in halves)
        answer = f"MCC is {first} on the first half of the answers, and {second} on the second."
        return {"title": title, "answer": answer, "charts": figures, "tables": tables}

    def _build_topics_section(self) -> Section:
        title, stories = "Best and worst topics", self.record.stories
        rows, topics = np.nonzero(stories.topics)
        counts = self._count_by_part(rows, topics, len(stories.topic_names))
        n, scores = counts.sum(axis=(1, 2)), compute_mcc(counts)
        order = np.argsort(-scores, kind="stable")
        if len(order := order[((n >= MIN_BLOCKS) & ~np.isnan(scores))[order]]) < 2:
            return build_placeholder(title, f"This needs two topics with {MIN_BLOCKS} varied answers each.")
        names, n, scores = np.array(stories.topic_names, object)[order], n[order], scores[order]
        columns = {"topic": names, "n": n, "mcc": scores, "accuracy": counts[order].trace(axis1=1, axis2=2) / n}
        best, worst = (f"{names[index]} (MCC {scores[index]:z.2f}, {format_stories(n[index])})" for index in (0, -1))
        plotted = np.delete(np.arange(len(order)), slice(6, -6))
        chart = charts.plot_bars("MCC by topic", names[plotted], scores[plotted], "MCC", self.scores["kind"])
        tables = [self._fold_table("Scores by topic", columns)]
        return {"title": title, "answer": f"Best on {best}, and worst on {worst}.", "charts": [chart], "tables": tables}

    def _build_mistakes_section(self, get_texts: TextLookup) -> Section:
        title, stories, predicted = "Mistakes to read", self.record.stories, self.record.predicted_labels
        if not len(error_rows := np.flatnonzero(stories.true_labels != predicted)):
            return {"title": title, "answer": "There are none."}
        confidence = self.record.probabilities[error_rows].max(axis=1)
        size = np.nan_to_num(np.abs(stories.returns[error_rows]), nan=-1)
        worst = np.lexsort((size, confidence))[: -MAX_MISTAKES - 1 : -1]
        rows, labels = error_rows[worst], np.array(stories.labels, object)
        texts = get_texts(ids := stories.story_id[rows].tolist())
        columns = {
            "story": ids,
            "text": [formatting.truncate_text(texts.get(story, "")) for story in ids],
            "label": labels[predicted[rows]],
            "confidence": confidence[worst],
            "outcome": labels[stories.true_labels[rows]],
            **({"return": stories.returns[rows]} if size[worst].max() >= 0 else {}),
        }
        answer = f"Wrong on {len(error_rows):,} of {format_stories(len(predicted))}."
        tables = [build_table("Mistakes", columns, url_prefix=self.url_prefix)]
        return {"title": title, "answer": f"{answer} The most confident mistakes come first.", "tables": tables}


def compute_trades(record: VoterRecord) -> Columns:
    """Return, at up to 200 points of `record`, the cumulative return of its sides. A neutral answer is no trade."""
    stories, sides = record.stories, record.sides
    if sides is None:
        sides = np.where(np.array(stories.labels) == "positive", 1, -1)[record.predicted_labels]
    rows = np.flatnonzero(~np.isnan(stories.returns) & (sides != 0))
    path = {
        "position": stories.position[rows],
        "decision_at": stories.decision_at[rows],
        "trades": np.arange(1, len(rows) + 1),
        "before_costs": np.cumsum(sides[rows] * stories.returns[rows]),
        "always_buying": stories.returns[rows].cumsum(),
    }
    return select_rows(path, charts.get_sample_indexes(len(rows)))


def build_trading_section(trades: Columns, cost: float, url_prefix: str = "") -> Section:
    """Return the section on the `trades` of `compute_trades`, less `cost` basis points per trade."""
    title = "Following this voter"
    if not len(trades["trades"]):
        return build_placeholder(title, "This needs a return target, prices, and answers that are not neutral.")
    path = {**trades, "after_costs": trades["before_costs"] - cost * BASIS_POINT * trades["trades"]}
    x, x_title = get_story_axis(path["position"], path["decision_at"])
    lines = [
        charts.Line(name.replace("_", " "), x, 100 * path[name], "guide" * (name == "always_buying"))
        for name in ("before_costs", "after_costs", "always_buying")
    ]
    end = select_rows(path, -1)
    return {
        "title": title,
        "answer": f"{end['trades']:,} trades add up to {end['before_costs']:+,.1%} before costs, "
        f"and {end['after_costs']:+,.1%} at {cost:g} basis points a trade. "
        f"The mean trade earns {end['before_costs'] / end['trades'] / BASIS_POINT:z.1f} basis points.",
        "charts": [charts.plot_lines("Cumulative return", lines, x_title, "Sum of returns (% of one stake)")],
        "tables": [build_table("Cumulative return", path, folded=True, url_prefix=url_prefix)],
        "method": "One equal stake a story, held for the horizon: long on up, short on down, and none on neutral. "
        "Returns are summed, and trades may overlap. The cost covers both opening and closing. "
        "A basis point is 0.01%.",
    }


def plot_roc_curves(caption: str, scores: Mapping[str, tuple[Floats, Flags]]) -> tuple[charts.Chart, Columns]:
    """Return a chart with a curve per entry of `scores` (probabilities and positive mask), and its plotted points."""
    curves = [metrics.compute_roc_curve(*pair) for pair in scores.values()]
    sampled = [select_rows(curve, charts.get_sample_indexes(len(curve["true_positive_rate"]), 100)) for curve in curves]
    lines = [charts.Line(name, *curve.values()) for name, curve in zip(scores, sampled, strict=True)]
    points = {"curve": np.repeat(list(scores), [len(curve["true_positive_rate"]) for curve in sampled])}
    points |= {column: np.concatenate([curve[column] for curve in sampled]) for column in sampled[0]}
    lines.append(charts.Line("chance", [0, 1], [0, 1], "guide"))
    return charts.plot_lines(caption, lines, "False positive rate", "True positive rate"), points
