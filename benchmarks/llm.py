"""Language models as voters: request rate and memory against a stand-in server, and a real model's accuracy.

    python -m benchmarks.llm rate memory
    python -m benchmarks.llm accuracy --data DATA --base-url http://127.0.0.1:8000/v1

For `accuracy`, first run `transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --dtype float32`.
Exits 1 if a target is missed.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
from tests.fixtures.llm_servers import StandInServer

from newsjury_ensemble import llm

LABELS = ("positive", "negative", "neutral")
CONCURRENCY, DELAY = 32, 0.5
MIN_RATE_SHARE, MAX_MEMORY_GROWTH = 0.85, 1.1
QUESTION = "Is this news positive, negative or neutral for the company's share price?"


class UnrecordedServer(StandInServer):
    def record_request(self, body):
        pass


def run_server(delay, connection):
    with UnrecordedServer(api_key="", delay=delay) as server:
        connection.send({kind: server.get_provider(kind) for kind in ("openai", "anthropic")})
        connection.recv()


@contextmanager
def start_server(delay):
    """Yield the providers, by kind, of a stand-in server in another process."""
    connection, child_connection = multiprocessing.Pipe()
    process = multiprocessing.Process(target=run_server, args=(delay, child_connection), daemon=True)
    process.start()
    try:
        yield connection.recv()
    finally:
        connection.send(None)
        process.join()


def generate_stories(count):
    return (llm.Story(str(index), f"Simulated story {index} is {LABELS[index % 3]}. " * 8) for index in range(count))


def run_vote(stories_path, output_path, *flags):
    """Run `newsjury llm vote` without the environment's keys, and return its seconds."""
    command = [sys.executable, "-m", "newsjury", "llm", "vote", "--stories", stories_path, "-o", output_path]
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    started_at = time.perf_counter()
    subprocess.run([*command, "--labels", ",".join(LABELS), *map(str, flags)], check=True, env=environment)
    return time.perf_counter() - started_at


def measure_rate(args, directory):
    import pandas as pd

    from newsjury_ensemble import Settings, tables
    from newsjury_ensemble.llm.files import write_votes
    from newsjury_ensemble.llm.protocols import load_protocol

    frame = pd.DataFrame([{"id": story.id, "text": story.text} for story in generate_stories(args.rate_stories)])
    stories, shares = tables.read("stories", frame, Settings()), []
    with start_server(DELAY) as providers:
        for kind, provider in providers.items():
            voter = llm.Voter(provider, "stand-in", llm.Prompt(QUESTION, LABELS))
            load_protocol(voter)
            started_at = time.perf_counter()
            summary = write_votes(
                voter,
                stories,
                directory / f"{kind}.csv",
                name=kind,
                knowledge_cutoff="unknown",
                concurrency=CONCURRENCY,
            )
            rate = summary.vote_count / (time.perf_counter() - started_at)
            shares.append(rate * DELAY / CONCURRENCY)
            print(f"{kind}: {summary.vote_count:,} votes at {rate:.1f} a second, {shares[-1]:.1%} of the possible rate")
    return min(shares) >= MIN_RATE_SHARE


def sample_memory(provider, story_count):
    """Return the peak resident megabytes after each tenth of `story_count` stories, and the CPU seconds."""
    process, samples, reply_count = psutil.Process(), [0.0], 0

    def record_memory(reply):
        nonlocal reply_count
        reply_count += 1
        if reply_count % 100 == 0:
            samples[-1] = max(samples[-1], process.memory_info().rss / 1e6)
        if reply_count % (story_count // 10) == 0:
            samples.append(samples[-1])

    voter = llm.Voter(provider, "stand-in", llm.Prompt(QUESTION, LABELS))
    summary = llm.collect_replies(voter, generate_stories(story_count), record_memory, concurrency=CONCURRENCY)
    assert summary.vote_count == story_count
    return samples[:10], time.process_time()


def measure_memory(args, directory):
    with start_server(0) as providers, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        samples, seconds = executor.submit(sample_memory, providers["openai"], args.memory_stories).result()
    for decile, megabytes in enumerate(samples, 1):
        print(f"{decile * args.memory_stories // 10:>9,} stories: {megabytes:.1f} MB")
    print(f"{1000 * seconds / args.memory_stories:.2f} ms of CPU time a story")
    return samples[-1] <= MAX_MEMORY_GROWTH * samples[0]


def measure_accuracy(args, directory):
    import pandas as pd
    from benchmarks.models import read_labelled_stories
    from sklearn.metrics import matthews_corrcoef

    sentences = read_labelled_stories(args.data, "PhraseBank AllAgree").sample(frac=1, random_state=0)
    stories = sentences[:200].assign(id=range(200))
    stories.to_csv(directory / "stories.csv", index=False)
    sentences[200:].groupby("label").head(1).to_csv(directory / "examples.csv", index=False)
    print(f"The commonest label: accuracy {stories['label'].value_counts(normalize=True).max():.3f}")
    flags = ["--model", args.model, "--base-url", args.base_url, "--question", QUESTION]
    flags += ["--concurrency", args.concurrency, "--max-output-tokens", 40]
    for example_count in args.examples:
        output_path = directory / f"votes-{example_count}.csv"
        example_flags = ["--examples", directory / "examples.csv"] if example_count else []
        seconds = run_vote(directory / "stories.csv", output_path, *flags, *example_flags)
        votes = pd.read_csv(output_path, keep_default_na=False).set_index("story").loc[stories["id"]]
        labels, truth = votes["label"].to_numpy(), stories["label"].to_numpy()
        has_vote = labels != ""
        mcc = matthews_corrcoef(truth[has_vote], labels[has_vote]) if has_vote.any() else float("nan")
        print(
            f"{example_count} examples: {has_vote.sum()} votes, {(labels == truth).sum()} correct of {len(stories)}, "
            f"MCC of the votes {mcc:.3f}, {seconds / len(stories):.1f} s a story",
            (votes["label"] + votes["abstention"]).value_counts().to_dict(),
        )
    return True


def main():
    parts = {"rate": measure_rate, "memory": measure_memory, "accuracy": measure_accuracy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--rate-stories", type=int, default=1280)
    parser.add_argument("--memory-stories", type=int, default=100_000)
    parser.add_argument("--data", type=Path, help="the directory that holds sentiment/phrasebank")
    parser.add_argument("--base-url")
    parser.add_argument("--concurrency", type=int, default=1, help="for accuracy, if the server batches requests")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--examples", type=int, nargs="+", choices=(0, 3), default=(0, 3))
    args = parser.parse_args()
    if "accuracy" in args.parts and not (args.data and args.base_url):
        parser.error("accuracy needs --data and --base-url")
    with tempfile.TemporaryDirectory() as directory:
        results = [parts[name](args, Path(directory)) for name in args.parts]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
