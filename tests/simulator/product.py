"""Runs histwatch over an app's calls. No other file of the simulator knows the product's names."""

from collections import defaultdict
from dataclasses import dataclass

from histwatch._engine.analyzer import Analyzer
from histwatch._engine.sharing import Sharing
from histwatch._findings import evidence_of
from histwatch._formats import registry
from histwatch._model import CallSite, Scope
from histwatch._prompt.marks import Marks
from histwatch._report.conversations import group
from histwatch._settings import Settings
from histwatch._tokens import vocabulary


@dataclass(frozen=True)
class Result:
    """What histwatch said of one call."""

    conversation: str
    kind: str
    turn: int | None
    compaction: bool
    shape: str | None


@dataclass(frozen=True)
class View:
    results: list[Result]  # one for each call
    findings: dict[str, str]  # the evidence, by code


def worker_of(app, store="memory"):
    assert vocabulary.wait(30)
    limits = {app.calls[0].request["model"]: app.fault.limit} if app.fault.limit else None
    settings = Settings().updated(context_limits=limits, watermark=app.fault.watermark, store=store)
    analyzer = Analyzer(settings, Marks())
    analyzer.use_store(Sharing(is_allowed=True).open(settings, f"app {app.seed}", may_wait=True))
    return analyzer


def records_of(app, store="memory"):
    workers = defaultdict(lambda: worker_of(app, store))
    return [analyse(workers[call.worker], call) for call in app.calls]


def records_of_one_worker(app):
    worker = worker_of(app)
    return [analyse(worker, call) for call in app.calls]


def watch(app, records=None):
    """The workers' live view of an app, and the report's view of all their records."""
    records = records or records_of(app)
    live = View(
        [_result(record, record.conversation_id) for record in records],
        {finding.code: evidence_of(finding) for record in records for finding in record.findings},
    )
    return {"live": live, "report": _report(records)}


def analyse(analyzer, call):
    format = registry.named(call.wire)
    scope = Scope(
        call.conversation_id,
        "explicit" if call.conversation_id else "inferred",
        site=CallSite(*call.site, "ask"),
    )
    request = format.parse_request(call.request)
    return analyzer.analyse(request, format.parse_reply(call.response), scope, call.started_ns)


def _report(records):
    conversations = group(records)
    by_start = {
        call.started_ns: _result(call, call.conversation_id) for call in conversations.stray_side_calls
    }
    findings = {}
    for conversation in conversations:
        findings |= {finding.code: finding.evidence for finding in conversation.findings}
        main_calls = [call for curve in conversation.curves for call in curve.calls]
        for call in (*main_calls, *conversation.side_calls):
            by_start[call.started_ns] = _result(call, conversation.id)
    return View([by_start[record.started_ns] for record in records], findings)


def _result(record, conversation):
    shape = None if record.growth.shape == "unknown" else record.growth.shape
    return Result(conversation, record.kind, record.turn, record.compaction is not None, shape)
