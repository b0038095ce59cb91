"""The URLs that table cells link to. Voter names and story ids are arbitrary text, so they go in the query string."""

from collections.abc import Callable, Sequence
from urllib.parse import urlencode

from django.urls import reverse


def build_links(slug: str, target: str = "", targets: Sequence[str] = ()) -> dict[str, Callable[[str], str]]:
    """Return the URL builders for `voter` and `story` cells. A voter link selects `target` if it is in `targets`."""
    voter_url, story_url = (reverse(route, args=[slug]) for route in ("voter", "story-results"))
    target_query = {"target": target} if target in targets else {}
    return {
        "voter": lambda name: f"{voter_url}?{urlencode({'name': name, **target_query})}",
        "story": lambda key: f"{story_url}?{urlencode({'id': key})}",
    }
