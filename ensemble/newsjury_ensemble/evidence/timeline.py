"""The order of stories, and the first story that may use each outcome."""

from datetime import timedelta

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import NO_TIME, Ints, duration_to_micros, to_micros
from newsjury_ensemble.durations import Horizon, get_decision_time
from newsjury_ensemble.evidence.target import NEVER
from newsjury_ensemble.market.sessions import MAX_HOLIDAY_DAYS, Sessions
from newsjury_ensemble.settings import Settings

DAY = duration_to_micros(timedelta(days=1))


def sort_stories(stories: pd.DataFrame, settings: Settings) -> tuple[pd.DataFrame, Ints]:
    """Return the stories with `decision_at` in timeline order, and each one's row index in the input.

    Undated stories come last: placed earlier, one could show the future to a dated story. Row order is not time, so
    ties and undated stories go by a hash of `id`. The exceptions are the cut of `holdout`, which follows row order,
    and a live project's `ledger_index`, which is the order in which the forecasts were written.
    """
    received_at = stories.get("received_at") if settings.mode == "live" else None
    decisions = get_decision_time(stories["published_at"], settings.delay, received_at).rename("decision_at")
    # `assign` warns about fragmentation on a table with many numeric columns.
    stories = pd.concat([stories.drop(columns="decision_at", errors="ignore"), decisions], axis=1)
    timestamps = np.where(stories["decision_at"].isna(), NEVER, to_micros(stories["decision_at"]))
    is_test = np.zeros(len(stories), dtype=bool)
    is_test[np.argsort(timestamps, kind="stable")[count_training_stories(len(stories), settings) :]] = True
    id_hashes = pd.util.hash_array(stories["id"].to_numpy(object), categorize=False)
    ledger_index = stories["ledger_index"].to_numpy() if "ledger_index" in stories else np.zeros(len(stories))
    input_index = np.lexsort((id_hashes, ledger_index, is_test, timestamps))
    return stories.take(input_index).reset_index(drop=True).copy(), input_index


def count_training_stories(story_count: int, settings: Settings) -> int:
    """Return the number of stories that `holdout` trains on and does not score; 0 under other protocols."""
    if settings.protocol != "holdout":
        return 0
    # Rounded first, because 0.7 * 90 is just under 63 in floating point.
    return int(round(settings.train_share * story_count, 6))


def estimate_known_at(decision_times: Ints, horizon: Horizon, exchange: str | None) -> Ints:
    """Return when uploaded returns over `horizon` that lack `known_at` count as known; `NO_TIME` if undated."""
    known_at = np.full(len(decision_times), NO_TIME)
    is_dated = decision_times != NO_TIME
    times = decision_times[is_dated]
    if not horizon.session_count or not len(times):
        known_at[is_dated] = times + duration_to_micros(horizon.duration)
    elif exchange:
        last_time = times.max() + (2 * horizon.session_count + 14) * DAY
        sessions = Sessions.from_exchange(exchange, times.min(), last_time)
        closes = sessions.close
        end_indices = np.minimum(np.searchsorted(closes, times) + horizon.session_count, len(closes))
        if horizon.starts_at_open and sessions.open is not None:
            end_indices = np.searchsorted(sessions.open, times)
        known_at[is_dated] = np.append(closes, NEVER)[end_indices]
    else:
        # Without a calendar, use a late bound: the window may start on the next day and contain holidays.
        weekdays = horizon.session_count + 1 + MAX_HOLIDAY_DAYS * (1 + horizon.session_count // 20)
        last_day = np.busday_offset((times // DAY).view("datetime64[D]"), weekdays, roll="forward")
        known_at[is_dated] = (last_day.view(np.int64) + 1) * DAY
    return known_at


def find_known_from(stories: pd.DataFrame, rows: Ints, known_at: Ints) -> Ints:
    """Return the first story decided strictly after each `known_at` of the stories at `rows`, else `NEVER`.

    An outcome with `NO_TIME` is known right after its own story. An undated story counts as decided with the last dated
    one, since nothing shows that it came later.
    """
    decision_times = np.maximum.accumulate(to_micros(stories["decision_at"]))
    first_index = np.where(known_at == NO_TIME, 0, np.searchsorted(decision_times, known_at, side="right"))
    first_index = np.maximum(first_index, rows + 1)
    return np.where(first_index < len(stories), first_index, NEVER)
