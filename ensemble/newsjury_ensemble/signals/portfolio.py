"""A long-short portfolio that nets overlapping stories, and its performance after costs."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.signals.windows import PricePath

BASIS_POINT = 1e-4
# Midway between a market with one weekend session a week (1 in 5 or 6) and one that never closes (2 in 7).
_MIN_WEEKEND_FRACTION = 0.24


@dataclass(frozen=True)
class Portfolio:
    """Daily results as fractions of the capital, which is one stake for each symbol held on an average active day."""

    days: NDArray[np.datetime64]
    gross_return: Floats
    turnover: Floats
    """Half of the value bought and sold, so that opening and closing one stake counts once."""
    capital: float
    """In stakes."""
    net_exposure: float
    """Long less short holdings, as a fraction of both."""

    @property
    def days_per_year(self) -> float:
        """The number of trading days in a year: 365 if `days` include whole weekends, else 252."""
        is_weekend = ~np.is_busday(self.days)
        return 365 if is_weekend.mean() > _MIN_WEEKEND_FRACTION else 252

    @property
    def break_even_cost(self) -> float:
        """The cost of a round trip, in basis points, at which the total return is zero."""
        return float(self.gross_return.sum() / self.turnover.sum() / BASIS_POINT)

    def remove_exposure(self, baseline: "Portfolio") -> "Portfolio":
        """Return this portfolio less its regression on `baseline`. The slope uses all days, so it cannot be traded."""
        returns = np.zeros(len(self.days))
        _, rows, baseline_rows = np.intersect1d(self.days, baseline.days, return_indices=True)
        returns[rows] = baseline.gross_return[baseline_rows]
        slope = (returns - returns.mean()) @ self.gross_return / max(returns.var() * len(returns), 1e-18)
        return replace(self, gross_return=self.gross_return - slope * returns)

    def compute_net_returns(self, cost: float) -> Floats:
        """Return the daily returns after `cost` basis points for each round trip."""
        return self.gross_return - cost * BASIS_POINT * self.turnover

    def compute_sharpe(self, cost: float) -> float:
        """Return the annualized Sharpe ratio after `cost` basis points; NaN if the returns do not vary."""
        returns = self.compute_net_returns(cost)
        if len(returns) < 2 or not (deviation := returns.std(ddof=1)):
            return np.nan
        return float(returns.mean() / deviation * np.sqrt(self.days_per_year))

    def compute_drawdowns(self, cost: float) -> Floats:
        """Return how far the summed returns after `cost` basis points are below their peak, on each day."""
        total = self.compute_net_returns(cost).cumsum()
        return np.asarray(np.maximum.accumulate(np.maximum(total, 0)) - total)


def compute_holdings(path: PricePath, story_index: Ints, positions: Floats) -> Floats:
    """Return the holding (+1, 0 or -1) after each node of `path`: the sign of the sum of the open `positions`."""
    opened, closed = (np.bincount(nodes[story_index], positions, len(path.day) + 1) for nodes in (path.start, path.end))
    return np.asarray(np.sign((opened - closed).cumsum()[:-1]), dtype=np.float64)


def simulate_portfolio(
    path: PricePath, story_index: Ints, positions: Floats, trading_days: NDArray[np.datetime64]
) -> Portfolio | None:
    """Return the portfolio that takes `positions` in the stories at `story_index`, or None if it never trades.

    It has a row for each of `trading_days` from the first trade to the last, including days without a position.
    """
    holdings = compute_holdings(path, story_index, positions)
    if not holdings.any():
        return None
    # Every asset's last node has no holding, so nothing carries over to the next asset.
    previous = np.roll(holdings, 1)
    nodes = np.flatnonzero((holdings != 0) | (previous != 0))
    holdings, previous, node_days = holdings[nodes], previous[nodes], path.day[nodes]
    days = np.union1d(node_days, trading_days[(trading_days >= node_days.min()) & (trading_days <= node_days.max())])
    day_index = np.searchsorted(days, node_days)
    held_days = np.unique((path.asset[nodes] * len(days) + day_index)[previous != 0]) % len(days)
    capital = len(held_days) / len(np.unique(held_days))
    gross_return = np.bincount(day_index, previous * path.step_return[nodes], len(days))
    turnover = np.bincount(day_index, np.abs(holdings - previous) / 2, len(days))
    net_exposure = float(holdings.sum() / np.abs(holdings).sum())
    return Portfolio(days, gross_return / capital, turnover / capital, capital, net_exposure)
