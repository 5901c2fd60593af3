"""Really run each policy of the what-if on chat logs, to set beside its predictions."""

import re
from types import SimpleNamespace

from histwatch import history
from histwatch._engine.analyzer import Analyzer
from histwatch._formats import chat
from histwatch._model import Reply, Scope
from histwatch._prompt.marks import Marks
from histwatch._settings import Settings


def calls(log):
    """The history at each call, with the reply that it got."""
    messages = log["messages"]
    return [(messages[:i], reply) for i, reply in enumerate(messages) if reply["role"] == "assistant"]


def recorded(log):
    """The records of an app that keeps everything."""
    analyzer, records = Analyzer(Settings(), Marks()), []
    for sent, reply in calls(log):
        body = {"model": log["model"], "messages": sent, "tools": log.get("tools")}
        outcome = Reply((chat.FORMAT.parse_item(reply),), input_tokens=history.count_tokens(**body))
        records.append(analyzer.analyse(chat.FORMAT.parse_request(body), outcome, Scope("log", "explicit")))
    return records


class ScriptedSummaries:
    """Stands in for an openai client. It summarises with as many of the first words as it is asked for."""

    def __init__(self):
        self.chat = SimpleNamespace(completions=self)
        self.post, self.sizes = None, []

    def create(self, **request):
        self.sizes.append(history.count_tokens(**request))
        prompt, transcript = (message["content"] for message in request["messages"])
        text = " ".join(re.findall(r"[A-Za-z']+|\d+", transcript)[: int(re.search(r"\d+", prompt)[0])])
        return SimpleNamespace(
            choices=[SimpleNamespace(finish_reason="stop", message=SimpleNamespace(content=text))]
        )


def really_sent(log, policy, watermark):
    """The input tokens of each call under the policy, the summariser's included."""
    request, client = {"model": log["model"], "tools": log.get("tools")}, ScriptedSummaries()
    summarize = history.openai_summarizer(client, log["model"]) if policy == "summarising" else None
    compactor = history.Compactor(model=log["model"], summarize=summarize, watermark=watermark, store={})
    sizes = []
    for sent, _ in calls(log):
        if policy == "window":
            sent = _trimmed(sent, watermark, request)
        elif policy != "keep everything":
            sent = compactor.compact(sent, tools=request["tools"]).messages
        sizes.append(history.count_tokens(sent, **request))
    return sizes + client.sizes


def _trimmed(messages, budget, request):
    try:
        return history.trim(messages, budget=budget, **request)
    except history.BudgetError as error:  # send the least that can be sent
        return history.trim(messages, budget=budget + error.excess, **request)
