"""A voter's signal page: whether its answers predict returns, and what trading on them would have earned."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, get_block_length
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.signals.analysis import MIN_DAILY_ASSETS, SignalAnalysis, analyze_signals
from newsjury_ensemble.signals.data import SignalData
from newsjury_ensemble.signals.portfolio import BASIS_POINT
from newsjury_ensemble.signals.statistics import Estimate, estimate_mean
from newsjury_ensemble.study.base import MAX_TOP_PEOPLE, Section, build_placeholder
from newsjury_ensemble.study.formatting import Columns, build_table, format_count, format_stories
from newsjury_ensemble.study.sections.ranking import describe_score
from newsjury_ensemble.voter_names import is_before_cutoff

MAX_STANDARD_VOTERS = 3
_TERMS = {
    "IC": "The rank correlation (Spearman's) of the voter's score, probability or label with the return. 0 is chance.",
    "basis point": "0.01%.",
    "quantile": "A fifth of the voter's values, from the lowest (Q1) to the highest (Q5), among its earlier values.",
    "Sharpe ratio": "The mean daily return over its standard deviation, scaled to a year.",
    "drawdown": "The largest fall of the summed returns from an earlier peak.",
    "turnover": "The share of the capital that is replaced on an average day.",
    "break-even cost": "The cost of opening and closing a position at which the portfolio earns nothing.",
}


def _format_estimate(estimate: Estimate, spec: str = "z.3f", scale: float = 1, unit: str = "") -> str:
    """Return `estimate` times `scale` in the format `spec`, with `unit` and its interval if it has one."""
    value, low, high = (format(number * scale, spec) for number in estimate[:3])
    return value + unit + ("" if np.isnan(estimate.low) else f" (95% interval {low} to {high})")


def _format_basis_points(estimate: Estimate) -> str:
    return _format_estimate(estimate, "z,.1f", 1 / BASIS_POINT, " basis points")


def _format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def _tabulate_estimates(key_column: str, estimates: Mapping[str, Estimate], value_column: str) -> Columns:
    """Return `estimates` as columns: `key_column`, `n`, and `value_column` with its `_low` and `_high`."""
    value, low, high, counts = map(list, zip(*estimates.values(), strict=True))
    intervals = {value_column: value, f"{value_column}_low": low, f"{value_column}_high": high}
    return {key_column: list(estimates), "n": counts, **intervals}


@dataclass(frozen=True)
class SignalPage:
    """Builds the sections of `analysis`. `settings` give the cost, the half-life and the benchmark."""

    analysis: SignalAnalysis
    settings: Settings

    @property
    def _voter(self) -> str:
        return str(self.analysis.scores["voter"])

    @property
    def _target(self) -> str:
        return str(self.analysis.scores["target"])

    @property
    def _kind(self) -> str:
        return str(self.analysis.scores["kind"])

    @property
    def _return_basis(self) -> str:
        if self.settings.benchmark:
            return f"Returns are less that of {self.settings.benchmark}."
        return "No benchmark is set, so returns include the market's."

    def build_sections(self) -> list[Section]:
        """Return the page's sections, starting with its finding. One that has too little data is left out."""
        title = f"{self._voter}, {self._target}"
        if np.isnan(self.analysis.ic.value):
            reason = f"A signal needs answers of {self._voter} that vary, on scored stories with a return."
            return [build_placeholder(title, reason) | {"opens": True}]
        sections = [
            self._build_summary_section(title),
            self._build_quantile_section(),
            self._build_portfolio_section(),
            self._build_event_section(),
            self._build_recent_return_section(),
            self._build_daily_section(),
        ]
        return [section for section in sections if section]

    def _describe_finding(self) -> str:
        analysis, scores = self.analysis, self.analysis.scores
        subject = f"at {self._target}: IC {_format_estimate(analysis.ic)} on {format_stories(analysis.ic.n)}"
        correction = f"after correction for {format_count(analysis.test_count, 'test')}"
        if is_before_cutoff(self._voter):
            reason = "The language model may have read what followed these stories, so no figure here is evidence."
            return f"{self._voter} is not tested {subject}. {reason}"
        if analysis.is_reliably_wrong:
            p_value = _format_p_value(analysis.wrong_p_value)
            return (
                f"{self._voter} is reliably wrong {subject}, {p_value} {correction}. Prices move against its answers."
            )
        if pd.isna(scores["p_value"]):
            reason = (
                f"The test needs varied answers in {MIN_BLOCKS} independent blocks, and there are {scores['blocks']}."
            )
            return f"{self._voter} cannot be tested {subject}. {reason}"
        statistic = f" for its {describe_score(scores)}" if scores["tested_by"] == "mcc" else ""
        p_value, skill = _format_p_value(scores["p_adjusted"]), "skill" if analysis.has_skill else "no skill"
        return f"{self._voter} shows {skill} {subject}. The leaderboard gives {p_value}{statistic}, {correction}."

    def _build_summary_section(self, title: str) -> Section:
        analysis, answer = self.analysis, self._describe_finding()
        is_significant = analysis.has_skill or analysis.is_reliably_wrong
        if is_significant and analysis.partial_ic:
            verb = "holds" if analysis.adds_information else "is not shown to hold"
            answer += f" That {verb} beyond the symbol's own recent return."
        if analysis.has_skill and (portfolio := analysis.portfolio):
            answer += f" Its long-short portfolio {self._describe_break_even(portfolio.break_even_cost)}."
        if self._kind in COMPUTED_KINDS and analysis.ic.high < 0 and not is_significant:
            answer += " A negative IC is no evidence here: learning the base rate from past returns tends to give one."
        if (dominant := analysis.dominant_asset) and not np.isnan(dominant[2].value):
            symbol, share, other_ic = dominant
            answer += f" {symbol} has {share:.0%} of the stories, and without it IC is {_format_estimate(other_ic)}."
        if self.settings.reaction:
            answer += " This is a reaction, not a forecast: only the portfolio starts after the story."
        caption = "IC by horizon, with 95% intervals that are not corrected. A hollow dot could be luck."
        intervals, is_filled = [ic[:3] for ic in analysis.decay.values()], np.equal(list(analysis.decay), self._target)
        return {
            "title": title,
            "answer": answer,
            "opens": True,
            "charts": [
                charts.plot_intervals(caption, analysis.decay, self._kind, intervals, "IC", is_filled & is_significant)
            ],
            "tables": [build_table("IC by horizon", _tabulate_estimates("horizon", analysis.decay, "ic"), folded=True)],
            "terms": _TERMS,
            "method": f"The same answers are compared with each horizon's return. {self._return_basis} Intervals are "
            "over blocks of days, as on the leaderboard. The sections below describe the same data, and their "
            "intervals are not corrected for the number of voters.",
        }

    def _build_quantile_section(self) -> Section | None:
        estimates, is_graded = self.analysis.quantile_returns, self.analysis.signal.is_graded
        if len(estimates) < 2:
            return None
        title, (lowest, *_, highest) = f"Mean return by {'quantile' if is_graded else 'vote'}", estimates
        intervals = np.array([estimate[:3] for estimate in estimates.values()]) / BASIS_POINT
        names = [f"{name} ({estimate.n:,})" for name, estimate in estimates.items()]
        caption = f"Mean return at {self._target}, with the number of stories and the 95% interval"
        rows = _tabulate_estimates("quantile", estimates | {"spread": self.analysis.spread}, "return")
        return {
            "title": title,
            "answer": f"The spread, {highest} less {lowest}, is {_format_basis_points(self.analysis.spread)} a story.",
            "charts": [charts.plot_intervals(caption, names[::-1], self._kind, intervals[::-1], "Basis points")],
            "tables": [build_table(title, rows, folded=True)],
            "method": "A story's quantile is its rank among the voter's latest 1,000 values, and ties share one. "
            * is_graded
            + "Stories on one symbol and day share a return, and each of them counts. Costs are not subtracted.",
        }

    @staticmethod
    def _describe_break_even(cost: float) -> str:
        return f"breaks even at a cost of {cost:,.1f} basis points a trade" if cost > 0 else "loses even without costs"

    def _build_portfolio_section(self) -> Section | None:
        analysis, cost, title = self.analysis, self.settings.cost, "Long-short portfolio"
        if not (portfolio := analysis.portfolio) or not (baseline := analysis.long_portfolio):
            return None
        if np.isnan((sharpe := analysis.estimate_sharpe(portfolio, cost)).value):
            return None
        net_returns, drawdowns = portfolio.compute_net_returns(cost), portfolio.compute_drawdowns(cost)
        hedged = portfolio.remove_exposure(baseline)
        side = "long" if portfolio.net_exposure >= 0 else "short"
        answer = (
            f"At {cost:g} basis points a trade, the Sharpe ratio is {_format_estimate(sharpe, 'z.2f')} over "
            f"{format_count(len(net_returns), 'trading day')}, with a drawdown of {drawdowns.max():,.1%} and a "
            f"turnover of {portfolio.turnover.mean():,.0%} a day. "
            f"It {self._describe_break_even(portfolio.break_even_cost)}. "
            f"It is {abs(portfolio.net_exposure):.0%} net {side}, and buying on every story has a Sharpe ratio of "
            f"{baseline.compute_sharpe(cost):z.2f}. Net of its exposure to that, it "
            f"{self._describe_break_even(hedged.break_even_cost)}."
        )
        if analysis.is_reliably_wrong and portfolio.break_even_cost < 0:
            answer += " The opposite portfolio, chosen in hindsight, "
            answer += f"{self._describe_break_even(-portfolio.break_even_cost)}."
        elif not analysis.has_skill and portfolio.break_even_cost > 0:
            answer += " As no skill is shown, a gain may be luck."
        lines = [
            charts.Line("before costs", portfolio.days, 100 * portfolio.gross_return.cumsum()),
            charts.Line("after costs", portfolio.days, 100 * net_returns.cumsum()),
            charts.Line("always buying", baseline.days, 100 * baseline.compute_net_returns(cost).cumsum(), "guide"),
        ]
        portfolios = {"before costs": (portfolio, 0.0), "after costs": (portfolio, cost)}
        portfolios |= {"net of exposure": (hedged, cost), "always buying": (baseline, cost)}
        summary = pd.DataFrame(
            {
                "portfolio": name,
                "sharpe": variant.compute_sharpe(variant_cost),
                "total_return": variant.compute_net_returns(variant_cost).sum(),
                "drawdown": variant.compute_drawdowns(variant_cost).max(),
                "turnover": variant.turnover.mean(),
                "break_even_cost": variant.break_even_cost,
            }
            for name, (variant, variant_cost) in portfolios.items()
        )
        daily = {"date": portfolio.days.astype(str), "return_before_costs": portfolio.gross_return}
        daily |= {"return_after_costs": net_returns, "turnover": portfolio.turnover, "drawdown": drawdowns}
        rule = "long above the median of the voter's latest 1,000 values and short below it"
        return {
            "title": title,
            "answer": answer,
            "charts": [charts.plot_lines("Cumulative return", lines, "Date", "Sum of daily returns (% of capital)")],
            "tables": [build_table("Performance", summary), build_table("Daily returns", daily, folded=True)],
            "method": f"Each story is held for {self._target} from its start price: "
            f"{rule if analysis.signal.is_graded else 'long on up and short on down'}. A neutral answer takes no "
            "position. A symbol's open stories are netted into one stake, long or short, and only changes of it cost "
            f"anything. The capital is the {portfolio.capital:,.1f} stakes held on an average active day. "
            f"{self._return_basis} The cost covers opening and closing, and not borrowing or hedging.",
        }

    def _build_event_section(self) -> Section | None:
        title, paths, (before, after) = "Event study", self.analysis.event_paths, self.analysis.event_differences
        if not before.n:
            return None
        offsets, horizon = self.analysis.story_returns.event_offsets, Horizon.parse(self._target)
        unit = "sessions" if horizon.session_count else "minutes"
        anchor = "the first " + ("open" if horizon.starts_at_open else "close" if horizon.session_count else "price")
        bands = {name: np.array([point[:3] for point in path]) / BASIS_POINT for name, path in paths.items()}
        rows = pd.concat(
            pd.DataFrame(
                {"vote": name, **_tabulate_estimates(unit, dict(zip(map(str, offsets), path, strict=True)), "return")}
            )
            for name, path in paths.items()
        )
        caption = "Mean price relative to the start, by vote, with 95% intervals"
        return {
            "title": title,
            "answer": f"The return of stories voted up, less that of stories voted down, is "
            f"{_format_basis_points(before)} in the "
            f"{-offsets[0]} {unit} up to {anchor} after the story, and {_format_basis_points(after)} in the "
            f"{offsets[-1]} after it. Only the second part can be traded.",
            "charts": [
                charts.plot_bands(caption, offsets, bands, f"{unit.capitalize()} from {anchor}", "Basis points")
            ],
            "tables": [build_table(title, rows, folded=True)],
            "method": f"0 is {anchor} at or after the decision time, and up and down are the portfolio's sides. "
            f"{self._return_basis} Stories without prices over the whole window are left out, and so is a side "
            "with under 5% of the stories.",
        }

    def _build_recent_return_section(self) -> Section | None:
        analysis, title = self.analysis, "Beyond the symbol's recent return"
        if not analysis.partial_ic:
            return None
        estimate, p_value = analysis.partial_ic
        answer = (
            f"Net of the symbol's recent return, IC is {_format_estimate(estimate)}, against {analysis.ic.value:z.3f}."
        )
        if analysis.adds_information:
            answer = f"{self._voter} adds something of its own ({_format_p_value(p_value)}, corrected). {answer}"
        else:
            answer = f"{self._voter} is not shown to add anything. {answer}"
        estimates = {"IC": analysis.ic, "net of recent return": estimate}
        intervals, is_filled = [ic[:3] for ic in estimates.values()], analysis.adds_information
        horizon = Horizon.parse(self._target)
        periods = (
            "night, and " if horizon.starts_at_open else "" if horizon.session_count else "1, 5 and 60 minutes, and "
        )
        return {
            "title": title,
            "answer": answer,
            "charts": [charts.plot_intervals("With 95% intervals", estimates, self._kind, intervals, "IC", is_filled)],
            "tables": [
                build_table("IC net of recent return", _tabulate_estimates("measure", estimates, "ic"), folded=True)
            ],
            "method": f"A partial rank correlation. It removes the returns over the last {periods}1, 5 and 20 sessions "
            "before the start price, which a rule of momentum or reversal could use without reading anything.",
        }

    def _build_daily_section(self) -> Section | None:
        title, half_life = "Across symbols, day by day", self.settings.half_life
        factor = self.analysis.analyze_daily_factor(half_life)
        if factor is None or len(ic := factor.ic["1d"].dropna()) < MIN_BLOCKS:
            return None
        mean_ic = estimate_mean(ic.to_numpy(), np.arange(len(ic)) // get_block_length(Horizon.parse("1d")))
        lines = [charts.Line("IC", ic.index, ic.rolling(MIN_BLOCKS).mean(), self._kind)]
        dates = [f"{day:%Y-%m-%d}" for day in ic.index]
        tables = [build_table("Daily IC", {"date": dates, "ic": ic.tolist()}, folded=True)]
        answer = f"Ranking the symbols at each close gives a mean daily IC of {_format_estimate(mean_ic)} with the "
        answer += f"next session's return, on {format_count(len(ic), 'day')}."
        if (turnover := factor.turnover.mean()).notna().all():
            answer += f" The top quantile replaces {turnover.iloc[-1]:.0%} of its symbols a day."
            quantiles = pd.DataFrame({"return": factor.quantile_returns["1d"], "turnover": turnover}).reset_index()
            tables.append(build_table("Daily quantiles", quantiles, folded=True))
        return {
            "title": title,
            "answer": answer,
            "charts": [charts.plot_lines(f"Daily IC, mean of the last {MIN_BLOCKS} days", lines, "Date", "IC")],
            "tables": tables,
            "method": f"This is the factor of the signals export, with a half-life of {half_life:g} in sessions, "
            f"measured as alphalens does on the days with {MIN_DAILY_ASSETS} symbols or more. "
            "Each symbol counts once a day, however many stories it has.",
        }


def signal_page(run: Run, leaderboard: pd.DataFrame, target: str, voter: str) -> list[Section]:
    """Return the signal page of `voter` on the return `target` of `run`, whose scores are in `leaderboard`."""
    (analysis,) = analyze_signals(SignalData(run), leaderboard, target, [voter])
    return SignalPage(analysis, run.evidence.settings).build_sections()


def build_signal_sections(
    data: SignalData, leaderboard: pd.DataFrame, main_target: str, settings: Settings
) -> list[Section]:
    """Return the report's signal pages: for `jury`, the primary voter, and those with the strongest IC either way.

    A voter is shown on `main_target`, unless it has skill only on another target.
    """
    rows = leaderboard[leaderboard["target"].isin(data.targets) & leaderboard["ic_low"].notna()]
    rows = rows.assign(is_main=rows["target"] == main_target, strength=np.maximum(rows["ic_low"], -rows["ic_high"]))
    rows = rows[(rows["is_main"] | (rows["skill"] == "yes")) & ~rows["voter"].map(is_before_cutoff).astype(bool)]
    rows = rows.sort_values(["skill", "is_main"], ascending=False, kind="stable").drop_duplicates("voter")
    rows = rows.sort_values(["skill", "strength"], ascending=False, kind="stable")
    is_named = rows["voter"].isin(["jury", settings.primary_voter])
    others = rows[~is_named & (~rows["kind"].isin(COMPUTED_KINDS) | (rows["kind"] == "model"))]
    count = MAX_TOP_PEOPLE if settings.study == "full" else MAX_STANDARD_VOTERS
    rows = pd.concat([others.head(count), rows[is_named]]).sort_values("skill", ascending=False, kind="stable")
    pages = {
        analysis.scores["voter"]: SignalPage(analysis, settings).build_sections()
        for target, voters in rows.groupby("target")["voter"]
        for analysis in analyze_signals(data, leaderboard, str(target), voters)
    }
    return [section for voter in rows["voter"] for section in pages[voter]]
