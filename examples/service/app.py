"""A chat service as it would run in production: `gunicorn app:serve --workers 4`. README.md has the steps.

It is sent {"chat": ID, "policy": NAME, "history": [...], "question": TEXT}, and gives back the new history.
So it keeps nothing itself, and any worker can serve any turn.
"""

import json
import os

from openai import OpenAI

import histwatch

# The endpoint, the service's name and the store come from the environment.
histwatch.instrument(labels={"release": os.environ.get("RELEASE", "dev")}, metric_labels=["release"])

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
SYSTEM = {"role": "system", "content": "You help people plan trips. Answer in a sentence or two."}
WINDOW_MESSAGES = 4
SUMMARISED_MESSAGES = 10

client = OpenAI()


def ask(messages):
    # Without include_usage, a stream has no token counts, and histwatch must count them itself.
    stream = client.chat.completions.create(
        model=MODEL, messages=messages, stream=True, stream_options={"include_usage": True}
    )
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)


def keep_everything(history):
    return history


def keep_a_window(history):
    return history[-WINDOW_MESSAGES:]


def summarise(history):
    if len(history) < SUMMARISED_MESSAGES:
        return history
    transcript = "\n".join(f"{message['role']}: {message['content']}" for message in history[:-2])
    summary = ask([{"role": "user", "content": f"Summarise this conversation:\n\n{transcript}"}])
    return [{"role": "system", "content": f"Summary of the conversation so far: {summary}"}, *history[-2:]]


POLICIES = {"runaway": keep_everything, "window": keep_a_window, "summary": summarise}


def take_turn(chat, policy, history, question):
    with histwatch.conversation(chat):
        history = [*POLICIES[policy](history), {"role": "user", "content": question}]
        return [*history, {"role": "assistant", "content": ask([SYSTEM, *history])}]


def serve(environ, start_response):
    history = []
    if environ["REQUEST_METHOD"] == "POST":
        request = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
        history = take_turn(**request)
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(history).encode()]
