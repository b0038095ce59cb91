"""`newsjury llm vote`: a language model's votes from files. It needs neither Django nor a database."""

import argparse
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from newsjury.management.flags import add_setting_flags, get_setting_overrides
from newsjury.management.terminal import make_progress_printer, print_message, print_notes
from newsjury_ensemble import llm
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.knowledge_cutoff import parse_knowledge_cutoff
from newsjury_ensemble.llm.collection import DEFAULT_CONCURRENCY, DEFAULT_MAX_RETRIES, DEFAULT_TIMEOUT
from newsjury_ensemble.llm.provider import DEFAULT_URLS, ProviderKind
from newsjury_ensemble.llm.voter import DEFAULT_MAX_OUTPUT_TOKENS
from newsjury_ensemble.settings import ReadSettings, Settings

if TYPE_CHECKING:
    from newsjury_ensemble.llm.files import FileSummary

_LABEL_QUESTION = "Which label fits this story best?"
_SCORE_QUESTION = "How positive is this story?"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stories", required=True, type=Path, metavar="FILE", help="a file of stories, as for import")
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="FILE", help="the votes table; the same command resumes it"
    )
    prompt = parser.add_argument_group("Prompt")
    answer = prompt.add_mutually_exclusive_group(required=True)
    answer.add_argument("--labels", metavar="A,B", help="2 to 20 labels, separated by commas")
    answer.add_argument("--score", nargs=2, type=float, metavar=("LOW", "HIGH"), help="ask for a number in this range")
    prompt.add_argument("--question", default="", metavar="TEXT", help="what to ask about each story")
    prompt.add_argument("--instructions", type=Path, metavar="FILE", help="guidelines, as a UTF-8 text file")
    prompt.add_argument("--examples", type=Path, metavar="FILE", help="labelled stories to show as examples")
    model = parser.add_argument_group("Model")
    model.add_argument("--model", required=True, help="its name, as the provider lists it")
    model.add_argument("--base-url", default="", metavar="URL", help="such as http://localhost:11434/v1")
    model.add_argument(
        "--provider", choices=DEFAULT_URLS, help="default: openai. The key is in OPENAI_API_KEY or ANTHROPIC_API_KEY"
    )
    model.add_argument("--name", metavar="VOTER", help="the voter's name (default: the model's)")
    model.add_argument("--knowledge-cutoff", default="", metavar="DATE", help="the end of the model's training data")
    limits = parser.add_argument_group("Cost and limits")
    for name in ("input", "output"):
        limits.add_argument(f"--{name}-price", type=float, metavar="X", help=f"per million {name} tokens")
    limits.add_argument("--budget", type=float, metavar="X", help="the most that all runs for this output may cost")
    for flag, default, help_text in (
        ("--concurrency", DEFAULT_CONCURRENCY, "requests at a time"),
        ("--max-output-tokens", DEFAULT_MAX_OUTPUT_TOKENS, "per reply, including reasoning"),
        ("--timeout", DEFAULT_TIMEOUT, "seconds to wait for a reply"),
        ("--max-retries", DEFAULT_MAX_RETRIES, "after a rate limit or a server error"),
    ):
        help_text = f"{help_text} (default: {default:g})"
        limits.add_argument(flag, type=type(default), default=default, metavar="N", help=help_text)
    add_setting_flags(parser, ReadSettings, exclude=("stamped", "bar_length", "voter_case"))


def run(args: argparse.Namespace) -> None:
    from newsjury_ensemble import tables
    from newsjury_ensemble.llm.files import write_votes

    voter = llm.Voter(
        _build_provider(args), args.model, _build_prompt(args), _build_pricing(args), args.max_output_tokens
    )
    knowledge_cutoff = parse_knowledge_cutoff(args.knowledge_cutoff)
    # The file's own labels are never sent, and need not be among those that the model chooses from.
    stories = tables.read("stories", args.stories, Settings(**get_setting_overrides(args) | {"labels": ()}))
    print_notes(stories.attrs["notes"])
    if stories.empty:
        raise InputError(f"{args.stories} has no stories.")
    with _cancel_on_signal() as is_cancelled:
        summary = write_votes(
            voter,
            stories,
            args.output,
            name=args.model if args.name is None else args.name,
            knowledge_cutoff=knowledge_cutoff,
            concurrency=args.concurrency,
            budget=args.budget,
            timeout=args.timeout,
            max_retries=args.max_retries,
            is_cancelled=is_cancelled,
            progress=make_progress_printer(1),
        )
    _print_summary(summary, args.output, len(stories), has_prices=voter.pricing is not None)


def _build_provider(args: argparse.Namespace) -> llm.Provider:
    if not args.base_url and not args.provider:
        raise InputError("Say where the stories go: --base-url URL, --provider openai or --provider anthropic.")
    kind: ProviderKind = args.provider or "openai"
    key_variable = f"{kind.upper()}_API_KEY"
    if not args.base_url and not os.environ.get(key_variable):
        raise InputError(f"Set the environment variable {key_variable} to your API key.")
    return llm.Provider(kind, args.base_url, os.environ.get(key_variable, ""))


def _build_pricing(args: argparse.Namespace) -> llm.Pricing | None:
    prices = args.input_price, args.output_price
    if None not in prices:
        return llm.Pricing(*prices)
    if args.budget is not None or prices != (None, None):
        raise InputError("To count the cost, give both --input-price and --output-price, per million tokens.")
    return None


def read_instructions(path: Path) -> str:
    """Return the text of the file at `path`, or raise InputError if it is not UTF-8."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from None


def _build_prompt(args: argparse.Namespace) -> llm.Prompt:
    labels = Settings(labels=args.labels or ()).labels
    guidelines = read_instructions(args.instructions) if args.instructions else ""
    question = args.question or ("" if guidelines.strip() else _SCORE_QUESTION if args.score else _LABEL_QUESTION)
    examples = _read_examples(args.examples, labels) if args.examples else []
    return llm.Prompt(
        llm.build_instructions(question, labels, guidelines, examples), labels, args.score and tuple(args.score)
    )


def _read_examples(path: Path, labels: tuple[str, ...]) -> list[llm.Example]:
    from newsjury_ensemble import tables
    from newsjury_ensemble.llm.files import iter_stories

    if not labels:
        raise InputError("--examples have labels, so they need --labels in place of --score.")
    stories = tables.read("stories", path, Settings(labels=labels))
    if (stories["label"] == "").any():
        raise InputError(f"Every story in {path} needs its correct answer in a column named label.")
    return list(map(llm.Example, iter_stories(stories), stories["label"]))


@contextmanager
def _cancel_on_signal() -> Iterator[Callable[[], bool]]:
    """Yield whether SIGINT or SIGTERM has arrived. A second signal raises KeyboardInterrupt."""
    cancelled = threading.Event()

    def handle_signal(*arguments: object) -> None:
        if cancelled.is_set():
            raise KeyboardInterrupt
        cancelled.set()
        # Not `print`, whose buffer the interrupted code may be using.
        os.write(2, b"\nWaiting for the replies that are already paid for. Press Ctrl-C again to drop them.\n")

    previous_handlers = {number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield cancelled.is_set
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _print_summary(summary: "FileSummary", output_path: Path, story_count: int, *, has_prices: bool) -> None:
    has_output = summary.remaining_count < story_count
    if has_output:
        print_message(f"Wrote votes on {summary.vote_count:,} of {story_count:,} stories to {output_path}.")
    for abstention, count in summary.abstention_counts.most_common():
        example = f" For example: {detail}" if (detail := summary.abstention_details[abstention]) else ""
        print_message(f"Abstained on {count:,}: {llm.ABSTENTION_DESCRIPTIONS[abstention]}.{example}")
    if summary.abstention_counts["truncated"]:
        print_message("Run again with a higher --max-output-tokens to repeat the truncated replies.")
    if summary.abstention_counts["invalid_reply"] > summary.vote_count:
        print_message(
            "A small model may need --examples to follow the reply's format, if its server does not enforce it."
        )
    if has_prices:
        print_message(f"This run cost {summary.run_cost:,.4f}, and all runs {summary.total_cost:,.4f}.")
    remedy = "The budget allows no further request. Raise --budget" if summary.stop_reason == "budget" else "Run again"
    advice = f"{remedy} to ask about the remaining {summary.remaining_count:,} of {story_count:,} stories."
    if not has_output and summary.stop_reason != "cancelled":
        raise InputError(f"No reply arrived, so {output_path} was not written. {advice}")
    if summary.remaining_count:
        print_message(advice)
    if summary.stop_reason == "cancelled":
        raise KeyboardInterrupt
