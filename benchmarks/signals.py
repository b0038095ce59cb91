"""Signal statistics beside alphalens-reloaded, and the false alarms of the signal page, on simulated data.

    python benchmarks/signals.py [alphalens] [claims] [--markets 200]

`alphalens` compares daily IC, quantile returns and turnover on an exported table, and then times both on a million
rows. `claims` counts the markets in which any voter's page, on any target, makes each claim.
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from newsjury_ensemble import backtest
from newsjury_ensemble.signals.analysis import analyze_signals
from newsjury_ensemble.signals.data import SignalData
from newsjury_ensemble.signals.factor import QUANTILE_COUNT, analyze_factor
from newsjury_ensemble.simulate.signals import simulate_signal_market

MAX_DIFFERENCE = 1e-9
MIN_SPEEDUP = 5
MAX_FALSE_POSITIVE_RATE = 0.05
MIN_POWER = 0.9
PERIODS = (1, 5, 10)
NO_MODELS = {"models": "none", "panel": False, "study": "board"}


def compare_with_alphalens(name, factor, prices):
    """Print the largest differences and both CPU times. Return whether the results agree, and the speedup."""
    from alphalens import performance, utils

    forward_returns = utils.compute_forward_returns(factor, prices, PERIODS)
    with contextlib.redirect_stdout(io.StringIO()):
        factor_data = utils.get_clean_factor(factor, forward_returns, quantiles=QUANTILE_COUNT)
    # Neither side is timed on forward returns or cleaning. Both are timed on assigning the quantiles.
    started = time.process_time()
    quantiles = utils.quantize_factor(factor_data, QUANTILE_COUNT)
    ic = performance.factor_information_coefficient(factor_data)
    returns, _ = performance.mean_return_by_quantile(factor_data)
    turnover = pd.DataFrame({q: performance.quantile_turnover(quantiles, q) for q in range(1, QUANTILE_COUNT + 1)})
    peer_seconds, started = time.process_time() - started, time.process_time()
    actual = analyze_factor(factor, forward_returns)
    seconds = time.process_time() - started

    differences = {}
    pairs = {"IC": (actual.ic, ic), "quantile returns": (actual.quantile_returns, returns)}
    for label, (table, expected) in (pairs | {"turnover": (actual.turnover, turnover)}).items():
        expected = expected.dropna(how="all")
        differences[label] = np.abs(table.reindex(expected.index).to_numpy() - expected.to_numpy()).max()
    print(f"{name}: {len(factor_data):,} rows on {len(ic.dropna()):,} dates")
    print("  largest differences:", ", ".join(f"{label} {value:.1e}" for label, value in differences.items()))
    print(
        f"  CPU: alphalens {peer_seconds:.2f} s, newsjury {seconds:.2f} s, {peer_seconds / seconds:.1f} times as fast"
    )
    return all(value < MAX_DIFFERENCE for value in differences.values()), peer_seconds / seconds


def run_alphalens():
    market = simulate_signal_market(0, 3000, 150, 40, planted_ic=0.2)
    with tempfile.TemporaryDirectory() as directory:
        backtest(**market, **NO_MODELS).save(directory)
        factor = pd.read_parquet(Path(directory, "signals.parquet"))["scorer"]
    prices = market["prices"].pivot(index="timestamp", columns="symbol", values="close").rename(index=pd.Timestamp)
    export_agrees, _ = compare_with_alphalens("signals.parquet", factor, prices)

    rng, dates = np.random.default_rng(0), pd.bdate_range("2018-01-01", periods=1010, name="date")
    assets = pd.Index([f"S{index:04d}" for index in range(1100)], name="asset")
    log_returns = rng.normal(0, 0.02, (len(dates), len(assets)))
    prices = pd.DataFrame(100 * np.exp(log_returns.cumsum(axis=0)), dates, assets)
    values = (5 * log_returns[1:1001] + rng.normal(size=(1000, len(assets)))).round(3)
    factor = pd.DataFrame(values, dates[:1000], assets).stack().sample(1_000_000, random_state=0).sort_index()
    large_agrees, speedup = compare_with_alphalens("a million rows", factor, prices)
    return export_agrees and large_agrees and speedup >= MIN_SPEEDUP


def find_claims(market):
    """Return the (claim, voter) pairs of all voters' pages on all targets of `market`."""
    results = backtest(**market | NO_MODELS)
    data, leaderboard, claims = SignalData(results.run), results.leaderboard, set()
    for target, voters in leaderboard.groupby("target")["voter"]:
        for analysis in analyze_signals(data, leaderboard, target, voters):
            flags = {
                "skill": analysis.has_skill,
                "wrong": analysis.is_reliably_wrong,
                "adds": analysis.adds_information,
            }
            claims |= {(claim, analysis.scores["voter"]) for claim, is_made in flags.items() if is_made}
    return claims


def run_claims(market_count):
    counts, by_voter = Counter(), Counter()
    for seed in range(market_count):
        claims = find_claims(simulate_signal_market(seed, 1000))
        counts.update({claim for claim, _ in claims} | ({"any"} if claims else set()))
        by_voter.update(claims)
    print(f"Of {market_count} markets without skill:", {key: counts[key] for key in ("skill", "wrong", "adds", "any")})
    print("  by voter:", dict(by_voter), flush=True)
    is_met = counts["any"] <= MAX_FALSE_POSITIVE_RATE * market_count
    cases = {
        "IC 0.2": ({"planted_ic": 0.2}, {("skill", "scorer"): True, ("adds", "scorer"): True}),
        "IC -0.2": ({"planted_ic": -0.2}, {("wrong", "scorer"): True}),
        "reversal": ({"reversal": 0.3}, {("skill", "contrarian"): True, ("adds", "contrarian"): False}),
    }
    for name, (options, expectations) in cases.items():
        found = [
            find_claims(simulate_signal_market(seed, 1000, **options)) for seed in range(max(market_count // 10, 1))
        ]
        for (claim, voter), is_expected in expectations.items():
            count = sum((claim, voter) in claims for claims in found)
            print(f"{name}: {claim!r} for {voter} in {count} of {len(found)} (expected: {is_expected})", flush=True)
            is_met &= count >= MIN_POWER * len(found) if is_expected else count <= MAX_FALSE_POSITIVE_RATE * len(found)
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="alphalens|claims")
    parser.add_argument("--markets", type=int, default=200)
    options = parser.parse_args()
    runners = {"alphalens": run_alphalens, "claims": lambda: run_claims(options.markets)}
    if unknown := set(options.parts) - set(runners):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    missed = [name for name in options.parts or runners if not runners[name]()]
    print(f"MISSED: {', '.join(missed)}" if missed else "All targets met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
