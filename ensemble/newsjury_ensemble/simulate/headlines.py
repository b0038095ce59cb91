"""Template-based stories about fictitious companies."""

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Ints

COMPANIES = {"ALDR": "Alderwick Foods", "BRMB": "Brambling Air", "CNDL": "Candlemere Bank", "DOVT": "Dovetail Robotics"}

# Per topic: the phrases of the first label, and of the second.
_EVENTS = {
    "earnings": (
        ("beats profit forecasts", "lifts its full-year outlook", "posts record sales", "widens its margins"),
        ("misses profit forecasts", "cuts its full-year outlook", "posts a surprise loss", "warns on margins"),
    ),
    "deals": (
        ("wins a large contract", "agrees a lucrative partnership", "attracts a takeover offer"),
        ("loses a key customer", "abandons merger talks", "writes down a failed purchase"),
    ),
    "legal": (
        ("is cleared by regulators", "wins a patent case", "secures an export licence"),
        ("faces a fraud inquiry", "is fined by regulators", "recalls a faulty product"),
    ),
    "funding": (
        ("raises its dividend", "launches a share buyback", "earns a credit upgrade"),
        ("suspends its dividend", "seeks emergency funding", "suffers a credit downgrade"),
    ),
}
_REGIONS = ("Europe", "Asia", "North America", "the Nordics", "Latin America", "Australia", "the Gulf", "Africa")
_SOURCES = ("a filing", "a statement", "a call with investors", "a letter to staff", "an interview", "a briefing")
_UNITS = ("retail", "wholesale", "services", "leasing", "online", "export", "research", "logistics")
_DETAILS = (
    "The {unit} unit employs about {number} people in {region}.",
    "A review of the {unit} business in {region} is due within {weeks} weeks.",
    "The board meets again in {weeks} weeks to discuss its {unit} plans.",
    "It runs {weeks} {unit} sites in {region}, serving some {number} clients.",
)


def generate_stories(rng: np.random.Generator, company_indexes: Ints, labels: Ints) -> pd.DataFrame:
    """Return `headline`, `text`, `symbol` and `topics` of stories on `company_indexes` that indicate `labels`."""
    symbols, topics = list(COMPANIES), list(_EVENTS)
    rows, all_draws = [], rng.integers(10**6, size=(len(labels), 8)).tolist()
    for company_index, label, draws in zip(company_indexes, labels, all_draws, strict=True):
        name, topic = COMPANIES[symbols[company_index]], topics[draws[0] % len(topics)]
        # Labels after the second have no phrases, so a unique token identifies each.
        events = _EVENTS[topic][label] if label < 2 else (f"announces plan {chr(ord('a') + label) * 3}",)
        event, region = events[draws[1] % len(events)], _REGIONS[draws[2] % len(_REGIONS)]
        detail = _DETAILS[draws[3] % len(_DETAILS)].format(
            unit=_UNITS[draws[4] % len(_UNITS)], region=region, number=100 + draws[5] % 900, weeks=2 + draws[6] % 10
        )
        text = f"The news came in {_SOURCES[draws[7] % len(_SOURCES)]} from {name}. {detail}"
        rows.append((f"{name} {event}", text, symbols[company_index], topic))
    return pd.DataFrame(rows, columns=["headline", "text", "symbol", "topics"])
