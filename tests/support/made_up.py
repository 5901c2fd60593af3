"""The source of a made-up format, finding and log source."""

FORMAT_SOURCE = """
from histwatch._formats import Format
from histwatch._formats.values import UNKNOWN_MODEL, count, elements, fields, name, string
from histwatch._model import Message, Reply, Request


class Parley(Format):
    name = "parley"
    paths = ("/parley",)
    history_key = "lines"

    def parse_request(self, body, provider=None, server=None, path=""):
        model = name(fields(body).get("model")) or UNKNOWN_MODEL
        items = list(elements(fields(body).get("lines")))
        return Request(api=self.name, model=model, items=items, parse=self.parse_item, server=server)

    def parse_item(self, item):
        role = "assistant" if fields(item).get("who") == "bot" else "user"
        return Message(role, string(fields(item).get("says")))

    def parse_reply(self, body):
        return Reply(messages=(self.parse_item(body),), output_tokens=count(fields(body).get("wrote")))


FORMAT = Parley()
"""

FINDING_SOURCE = """
from histwatch._findings._kind import Evidence, FindingKind


class Shouting(FindingKind[None]):
    code = "shouting"
    title = "The user shouts"
    templates = {"capitals": "The newest message [has|had] {length:,} capital(s)."}
    fix = "Answer sooner."
    urgency = 900

    def check(self, call, memory, found):
        text = call.prompt.last().message.text
        if text.isupper():
            found.append(Evidence("capitals", {"length": len(text)}))


KIND = Shouting()
"""

LOG_SOURCE = """
from histwatch._formats.values import fields
from histwatch._logs.source import Source


class Minutes(Source):
    description = "the minutes of a meeting"
    has_times = False

    def recognises(self, value):
        return "minutes" in fields(value)

    def read(self, values, warn):
        for value in values:
            messages = [{"role": role, "content": text} for role, text in value["minutes"]]
            chat = {"conversation_id": value["meeting"], "messages": messages}
            self.reading.chat_logs.add_saved(chat)
        return iter(())


SOURCE = Minutes
"""
