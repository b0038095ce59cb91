"""The embedded broker against kombu's filesystem transport: speed, idle cost, and delivery under concurrency.

    python -m benchmarks.broker [--messages N]

Target: no message of ours is lost or unreadable.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

from kombu import Connection

QUEUE = "long"
MESSAGE = {"headers": {"task": "job"}, "properties": {"delivery_tag": "1"}, "body": "x" * 800}
TRANSPORTS = {"newsjury": "newsjury.jobs.broker:Transport", "kombu filesystem": "filesystem"}


def open_channel(transport, directory):
    from django.conf import settings

    if not settings.configured:
        settings.configure()
    settings.HOME = Path(directory)
    options = dict.fromkeys(["data_folder_in", "data_folder_out"], directory)
    return Connection(transport=transport, transport_options=options).default_channel


def time_calls(function, call_count):
    """Return the median microseconds of a call to `function`, over five rounds of `call_count` calls."""
    durations = []
    for _ in range(5):
        start_time = time.perf_counter()
        for _ in range(call_count):
            function()
        durations.append((time.perf_counter() - start_time) / call_count * 1e6)
    return statistics.median(durations)


def consume_messages(transport, directory, is_sent, results):
    """Poll until the queue is empty after `is_sent`, and report the counts of messages and of read errors."""
    channel, message_count, error_count = open_channel(transport, directory), 0, 0
    results.put("ready")
    while True:
        was_sent = is_sent.is_set()
        try:
            if channel.basic_get(QUEUE, no_ack=True):
                message_count += 1
            elif was_sent:
                break
        except ValueError:
            error_count += 1
    results.put((message_count, error_count))


def measure_transport(name, message_count):
    """Print the figures of the transport `name`, and return how many of `message_count` messages it lost."""
    with tempfile.TemporaryDirectory() as directory:
        channel = open_channel(TRANSPORTS[name], directory)
        round_trip = time_calls(lambda: (channel._put(QUEUE, MESSAGE), channel.basic_get(QUEUE, no_ack=True)), 1000)
        empty_poll = time_calls(lambda: channel.basic_get(QUEUE, no_ack=True), 5000)
        is_sent, results = multiprocessing.Event(), multiprocessing.Queue()
        for _ in range(2):
            arguments = (TRANSPORTS[name], directory, is_sent, results)
            multiprocessing.Process(target=consume_messages, args=arguments).start()
            results.get()
        for _ in range(message_count):
            channel._put(QUEUE, MESSAGE)
            time.sleep(0.001)
        is_sent.set()
        received_count, error_count = map(sum, zip(results.get(), results.get(), strict=True))
    print(
        f"{name}: send and receive {round_trip:.0f} µs, empty poll {empty_poll:.1f} µs. Of {message_count:,} messages "
        f"to two polling consumers, {message_count - received_count} were lost, with {error_count} read errors"
    )
    return message_count - received_count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--messages", type=int, default=5000)
    message_count = parser.parse_args().messages
    lost_counts = {name: measure_transport(name, message_count) for name in TRANSPORTS}
    sys.exit(lost_counts["newsjury"] != 0)


if __name__ == "__main__":
    main()
