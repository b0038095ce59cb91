"""Map column headings to table fields."""

import re
from collections.abc import Collection, Sequence

from newsjury_ensemble.tables.base import ReadContext, quote_value

_STORY = "story storyid articleid newsid itemid documentid docid tweetid sentenceid headlineid questionid"
_SYMBOL = "symbol symbols ticker tickers tickersymbol stocksymbol ric rics stock stocks instrument security sym"
_LABEL = "label labels sentiment sentimentlabel class polarity"
_CLOCK = "time timeofday clock hour uhrzeit heure"
_TIME = "timestamp datetime date day time ts datum fecha"
_TEXT = "text body fulltext articletext storytext newstext content article sentence tweet summary description"
_TRUTH = "outcome truth groundtruth gold goldlabel truelabel"

# Each field's headings, best first, without case, spaces or punctuation.
_HEADINGS = {
    "stories": {
        "id": f"{_STORY.removeprefix('story ')} id uuid guid uid",
        "headline": "headline title headlines newstitle articletitle heading subject titel titre",
        "text": f"{_TEXT} abstract snippet teaser message news story question",
        "published_at": "publishedat published publishedutc timepublished publisheddate publishedon publishdate "
        "publishtime publishedtime publicationdate publicationtime pubdate datepublished providerpublishtime "
        f"firstcreated versioncreated createdat created postedat posted releasedate {_TIME} updated",
        "clock": f"{_CLOCK} publishedtime publishtime publicationtime timepublished",
        "symbol": f"{_SYMBOL} related relatedtickers tickersentiment",
        "topics": "topics topic tags categories category keywords section subjects",
        "label": f"{_LABEL} {_TRUTH}",
        "received_at": "receivedat",
    },
    "votes": {
        "story": f"{_STORY} task taskid item id question",
        "voter": "voter voterid worker workerid annotator annotatorid rater raterid coder labeler labeller "
        "forecaster user userid username performer judge reviewer participant",
        "label": f"{_LABEL} vote answer choice annotation response rating judgment judgement prediction",
        "probability": "probability prob proba p",
        "score": "score sentimentscore compound signal",
        "group": "group votergroup team cohort",
        "kind": "kind voterkind",
        "voted_at": f"votedat voted submittime submittedat answeredat annotatedat createdat {_TIME}",
        "clock": f"{_CLOCK} votedtime",
        "seconds": "seconds secs leadtime worktimeinseconds responsetime timespent duration",
        "status": "status votestatus assignmentstatus reviewstatus",
        "knowledge_cutoff": "knowledgecutoff",
        "cost": "cost",
        "rationale": "rationale reasoning explanation justification",
    },
    "prices": {
        "symbol": f"{_SYMBOL} code",
        "timestamp": f"closetime endtime {_TIME} tradedate tradingday pricedate gmttime localtime opentime starttime t",
        "clock": _CLOCK,
        "close": "close closelast closeprice closingprice last lastprice pxlast price schlusskurs schluss c",
        "adj_close": "adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice",
        "series": "series",
        "open": "open openprice openingprice pxopen openprc eröffnung eröffnungskurs o",
    },
    "outcomes": {
        "story": f"{_STORY} task taskid item id question",
        "target": "target horizon",
        "label": f"label {_TRUTH} {_LABEL} result resolution answer",
        "return": "return returns ret",
        "known_at": f"knownat known resolvedat resolutiondate {_TIME}",
        "clock": f"{_CLOCK} knowntime",
        "source": "source",
    },
    "companies": {
        "symbol": f"{_SYMBOL} code",
        "name": "name company companyname securityname longname security",
        "aliases": "aliases alias othernames alsoknownas aka",
        "exchange": "exchange mic market",
    },
}
FIELDS = {kind: {name: words.split() for name, words in fields.items()} for kind, fields in _HEADINGS.items()}
KINDS = tuple(FIELDS)
_HEADING_AFFIX = re.compile(r"^\d+[a-z]?\. |^input[. _:]|^(data|content|attributes|fields)\.|\s*[(\[][^()\[\]]*[)\]]$")

# A table needs one field of each group.
REQUIRED_FIELDS: dict[str, list[tuple[str, ...]]] = {
    "stories": [("text", "headline")],
    "votes": [("story",), ("voter",), ("label", "probability", "score")],
    "prices": [("timestamp",), ("close", "adj_close")],
    "outcomes": [("story",), ("label", "return")],
    "companies": [("symbol",), ("name",)],
}


def normalize_heading(heading: str) -> str:
    """Return `heading` without case, punctuation, prefix or unit: `Adj. Close (USD)` gives `adjclose`."""
    return re.sub(r"[\W_]+", "", _HEADING_AFFIX.sub("", heading.lower()))


def get_overrides(context: ReadContext, kind: str) -> dict[str, str]:
    """Return the heading of each field that `--columns` sets for `kind`. `votes.label=X` applies only to votes."""
    overrides = {}
    for pair in context.settings.columns:
        key, _, heading = pair.partition("=")
        table, _, name = key.strip().lower().rpartition(".")
        if not any(name in fields for other_kind, fields in FIELDS.items() if table in ("", other_kind)):
            cause = f"--columns names {quote_value(key)}, which is not one of: {', '.join(FIELDS[kind])}."
            raise context.create_error(cause, "columns")
        if table in ("", kind) and name in FIELDS[kind]:
            overrides[name] = heading.strip()
    return overrides


def infer_fields(
    context: ReadContext, kind: str, header: Sequence[str], hidden: Collection[str] = ()
) -> dict[str, str]:
    """Return the heading in `header` for each field of `kind` that it has, ignoring `hidden` headings."""
    choices = get_overrides(context, kind)
    exact = {heading.casefold(): heading for heading in reversed(header)}
    fields = {
        name: choice if choice in header else exact[choice.casefold()]
        for name, choice in choices.items()
        if choice and choice.casefold() in exact
    }
    unassigned: dict[str, str] = {}
    for heading in sorted(header, key=len):
        if heading not in fields.values() and heading not in hidden:
            unassigned.setdefault(normalize_heading(heading), heading)
    for name, aliases in FIELDS[kind].items():
        alias = next((alias for alias in aliases if alias in unassigned), None)
        if alias and name not in fields and choices.get(name) != "":
            fields[name] = unassigned.pop(alias)
    return fields


def get_missing_fields(kind: str, fields: dict[str, str]) -> list[tuple[str, ...]]:
    """Return the groups of `REQUIRED_FIELDS[kind]` of which `fields` has none."""
    return [group for group in REQUIRED_FIELDS[kind] if not any(name in fields for name in group)]
