"""The verdict of the alternative annotator test as a sentence, and as a paragraph for a paper."""

from newsjury_ensemble.scoring.alt_test import FDR_LEVEL, MIN_STORY_COUNT, MIN_WINNING_RATE, AltTestResult

RECOMMENDED_PERSON_COUNT = 3


def _format_count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


def describe_result(result: AltTestResult) -> str:
    """Return whether the voter of `result` may replace people, and how many more shared stories it needs."""
    missing = _format_count(result.missing_story_count or 0, "more shared story", "more shared stories")
    if not result.is_tested:
        return f"{result.voter} cannot be tested yet: it needs at least {missing}, all with the same person's votes."
    people = _format_count(len(result.people), "person", "people")
    record = f"it beats {result.beaten_count:,} of {people} on {result.story_count:,} shared stories"
    if result.passed:
        has_few_people = len(result.people) < RECOMMENDED_PERSON_COUNT
        caveat = f" Compare it with at least {RECOMMENDED_PERSON_COUNT} people before you rely on that."
        return f"{result.voter} may replace people: {record}.{caveat if has_few_people else ''}"
    if result.missing_story_count is None:
        return f"{result.voter} may not replace people: {record}. At these rates, more stories would not change that."
    return f"{result.voter} may not replace people yet: {record}. At these rates, it would pass with about {missing}."


def write_methods_paragraph(result: AltTestResult) -> str:
    """Return a paragraph on `result` for a paper's methods section, or "" if its voter could not be tested."""
    if not result.is_tested:
        return ""
    epsilon_counts = result.people["epsilon"].value_counts().sort_index()
    epsilon = ", ".join(
        f"{value:g}" + (f" for {_format_count(count, 'annotator', 'annotators')}" if len(epsilon_counts) > 1 else "")
        for value, count in epsilon_counts.items()
    )
    return (
        f"We tested whether {result.voter} may replace human annotators with the alternative annotator test "
        f"(Calderon, Reichart and Dror, 2025), on {result.story_count:,} items that it and at least two annotators "
        f"had labelled. We left out in turn each annotator who had at least {MIN_STORY_COUNT} such items "
        f"({len(result.people):,} of {len(result.comparisons):,}), and scored that annotator and {result.voter} on "
        "each item by the share of the remaining annotators who gave the same label. A one-sided t-test asked whether "
        f"the annotator's advantage was below epsilon ({epsilon}), with the Benjamini-Yekutieli correction at a false "
        f"discovery rate of {FDR_LEVEL:g}. The winning rate was {result.winning_rate:.2f} ({result.beaten_count:,} of "
        f"{len(result.people):,}) and the average advantage probability was {result.advantage_probability:.2f}, so "
        f"{result.voter} {'passed' if result.passed else 'did not pass'} the test, which requires a winning rate of "
        f"at least {MIN_WINNING_RATE:g}."
    )
