"""A small app for tests of how a process starts, forks and ends. With no client, it starts quickly."""

import sys

from support.processes import run

START = """
import os, signal, sys, time
import histwatch
from histwatch._engine import background as _background
from histwatch import _formats
from histwatch._capture.call import Call
from histwatch._model import Reply

histwatch.instrument(endpoint=os.environ["RECEIVER"], tokenizer="estimate")

def begin():
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
    return Call(_formats.named("chat").parse_request(body))

def call(*_):
    begin().finish(Reply(input_tokens=9))
"""
GEVENT = "from gevent import monkey; monkey.patch_all()"


def play(receiver, script, before="", status=0, **variables):
    """Run the script after START. It must log nothing. Gives the words that it printed."""
    done = run(
        sys.executable, "-c", before + START + script, status=status, RECEIVER=receiver.url, **variables
    )
    assert done.stderr == ""
    return done.stdout.split()


def calls_by_worker(receiver):
    """The last total that each worker sent."""
    return {
        resource["service.instance.id"]: metric.histogram.data_points[0].count
        for resource, metric in receiver.metrics
        if metric.name == "histwatch.tokens.input"
    }


def counts(receiver):
    """The calls that arrived as spans, and in the metrics."""
    return len(receiver.spans), sum(calls_by_worker(receiver).values())
