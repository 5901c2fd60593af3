"""Against a loopback server with Jaeger's search API. tests/e2e has the real one."""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from support.calls import compacted, jaeger_trace, play
from support.changed import replace

LONG_AGO = ("--since", "2026-01-01")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query, traces = dict(parse_qsl(url.query)), self.server.traces
        self.server.logins.add(self.headers["Authorization"])
        status, body = 200, "<html>"
        if url.path.startswith("/latest/"):
            status, body = answer_of_v3(url.path.removeprefix("/latest/api/v3/"), query, traces)
        elif url.path == "/jaeger/api/services":
            body = {"data": ["shop", "bank"]}
        elif url.path == "/jaeger/api/traces":
            body = {"data": [trace for trace in traces if matches(trace, query)][: int(query["limit"])]}
        elif url.path == "/jaeger/api/traces/abc":
            body = {"data": traces[:1]}
        elif url.path.startswith("/jaeger/"):
            status, body = 404, {"errors": [{"msg": "trace not found"}]}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def answer_of_v3(path, query, traces):
    """Jaeger after 2.20 has no other API."""
    if path == "services":
        return 200, {"services": ["shop", "bank"]}
    if path == "traces/abc":
        found = traces[:1]
    elif path == "traces":
        start, end = (query[f"query.start_time_{edge}"].replace("Z", "+00:00") for edge in ("min", "max"))
        older = {
            "service": query["query.service_name"],
            "tags": query["query.attributes"],
            "start": datetime.fromisoformat(start).timestamp() * 10**6,
            "end": datetime.fromisoformat(end).timestamp() * 10**6,
        }
        found = [trace for trace in traces if matches(trace, older)][: int(query["query.search_depth"])]
    else:
        return 404, "404 page not found"
    if not found:
        return 404, {"error": {"httpCode": 404, "message": "No traces found"}}
    return 200, {"result": {"resourceSpans": [as_otlp(trace, str(n)) for n, trace in enumerate(found)]}}


def as_otlp(trace, trace_id):
    span = trace["spans"][0]
    service = {"key": "service.name", "value": {"stringValue": trace["processes"]["p1"]["serviceName"]}}
    converted = {
        "traceId": trace_id,
        "startTimeUnixNano": span["startTime"] * 1000,
        "endTimeUnixNano": (span["startTime"] + span["duration"]) * 1000,
        "attributes": [{"key": tag["key"], "value": {"stringValue": tag["value"]}} for tag in span["tags"]],
    }
    return {"resource": {"attributes": [service]}, "scopeSpans": [{"spans": [converted]}]}


def matches(trace, query):
    span = trace["spans"][0]
    return (
        trace["processes"]["p1"]["serviceName"] == query["service"]
        and int(query["start"]) <= span["startTime"] <= int(query["end"])
        and json.loads(query["tags"]).items() <= {tag["key"]: tag["value"] for tag in span["tags"]}.items()
    )


@pytest.fixture
def jaeger():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.logins = f"http://127.0.0.1:{server.server_port}/jaeger", set()
        server.traces = [jaeger_trace(call) for call in reversed(play("a", 20, compacted, workers=4))]
        server.traces += [jaeger_trace(call, "bank") for call in play("b", 3)]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def summary(result):
    return sorted((c["id"], c["turns"], c["shape"]) for c in result["conversations"])


def test_the_spans_of_all_workers_and_services_are_joined(jaeger, report):
    assert summary(report(jaeger.url, *LONG_AGO)) == [("a", 20, "sawtooth"), ("b", 3, "linear")]


@pytest.mark.parametrize(
    ("path", "options"),
    [("", ("--service", "bank")), ("/", ("--conversation", "b")), ("/search?service=bank", ())],
)
def test_a_search_can_be_narrowed(jaeger, report, path, options):
    assert summary(report(jaeger.url + path, *options, *LONG_AGO)) == [("b", 3, "linear")]


def test_the_address_of_a_trace_reads_that_trace(jaeger, report):
    assert report(f"{jaeger.url}/trace/abc")["totals"]["calls"] == 1


def test_it_says_when_the_result_limit_cut_the_data(jaeger, report):
    (warning,) = report(jaeger.url, "--max-traces", 10, *LONG_AGO)["warnings"]
    assert "result limit of 10 traces cut the data for shop" in warning


def test_a_login_is_sent_and_never_shown(jaeger, cli):
    _, _, err = cli("report", jaeger.url.replace("//", "//me:secret@") + "/trace/none")
    assert jaeger.logins == {"Basic bWU6c2VjcmV0"}
    assert err == f"histwatch: {jaeger.url}/trace/none: it answered 404 Not Found; trace not found\n"


def test_another_server_is_told_from_jaeger(jaeger, cli):
    assert "its answer is not Jaeger's JSON" in cli("report", jaeger.url.removesuffix("/jaeger"))[2]


def test_an_unreachable_jaeger_gets_one_line(cli):
    with HTTPServer(("127.0.0.1", 0), Handler) as closed:
        url = f"http://127.0.0.1:{closed.server_port}"
    status, _, err = cli("report", url)
    assert (status, err.count("\n")) == (2, 1)
    assert "cannot reach Jaeger" in err


def test_a_trace_that_two_searches_find_counts_once_and_without_a_warning(jaeger, report):
    (call,) = play("a", 1)
    main = jaeger_trace(call)
    side = jaeger_trace(replace(call, kind="side", caller=None))
    jaeger.traces = [a | {"spans": a["spans"] + b["spans"]} for a, b in ((main, side), (side, main))]
    result = report(jaeger.url, *LONG_AGO)
    (conversation,) = result["conversations"]
    assert (len(conversation["calls"]), len(conversation["side_calls"]), result["warnings"]) == (1, 1, [])


def test_a_jaeger_with_only_the_api_v3_gives_the_same(jaeger, report):
    latest = jaeger.url.replace("/jaeger", "/latest")
    for path, options in [("", LONG_AGO), ("", ("--conversation", "b", *LONG_AGO)), ("/trace/abc", ())]:
        assert report(latest + path, *options) == report(jaeger.url + path, *options)
    assert "cut the data for shop" in report(latest, "--max-traces", 10, *LONG_AGO)["warnings"][0]


def test_a_service_without_histwatch_is_searched_for_other_instrumentors_spans(jaeger, report):
    jaeger.traces = [jaeger_trace(call) for call in play("a", 3)]
    for turn, trace in enumerate(jaeger.traces, 1):
        tags = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": f"{turn}00", "session.id": "s"}
        trace["spans"][0]["tags"] = [{"key": key, "value": value} for key, value in tags.items()]
    (conversation,) = report(jaeger.url, *LONG_AGO)["conversations"]
    assert [call["input_tokens"] for call in conversation["calls"]] == [100, 200, 300]
