"""A chat that never outgrows its window, and that remembers you the next time it runs.

    OPENAI_MODEL=gpt-4o-mini histwatch run -- python examples/compacting_chat.py

It reads a turn from each line of its input. OPENAI_BASE_URL points it at any compatible server; declare a
local model's window with HISTWATCH_CONTEXT_LIMITS='{"my-model": 1024}'. What it remembers is in
histwatch-history.db, in the current directory.
"""

import os
import re
import sys

from openai import OpenAI

from histwatch import history

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
USER = "example-user"
REPLY_TOKENS = 60
FACTS = [re.compile(r"\b[A-Z]{2,3}-?\d{3,}\b")]  # booking codes survive any summary, word for word

client = OpenAI()
compactor = history.Compactor(model=MODEL, summarize=history.openai_summarizer(client, MODEL))

opening = [{"role": "system", "content": "You are a travel assistant. Answer briefly."}]
messages = compactor.resume(USER, opening)
if messages != opening:
    print("Resumed from the saved summary.", file=sys.stderr)

for line in filter(None, map(str.strip, sys.stdin)):
    messages.append({"role": "user", "content": line})
    compacted = compactor.compact(messages, facts=FACTS, max_tokens=REPLY_TOKENS)
    messages = compacted.messages
    if compacted.problem:
        print(compacted.problem, file=sys.stderr)

    # If the summariser has failed, the history is still whole, and trimming a copy keeps this call in bounds.
    sent = history.trim(messages, model=MODEL, max_tokens=REPLY_TOKENS)
    reply = client.chat.completions.create(model=MODEL, messages=sent, max_tokens=REPLY_TOKENS)
    answer = reply.choices[0].message.content or ""
    messages.append({"role": "assistant", "content": answer})
    print(answer, flush=True)

compactor.save(USER, messages, facts=FACTS)
