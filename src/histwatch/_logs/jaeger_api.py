"""Fetch spans from the HTTP API of Jaeger's UI. Jaeger after 2.20 has only its API v3."""

import base64
import json
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

from histwatch._formats.logged_values import TOO_LARGE, Footprint, parse_json
from histwatch._formats.values import elements, fields
from histwatch._logs import conventions, files
from histwatch._logs.options import Filters, Warn, without_repeats
from histwatch._logs.sources import jaeger, otlp
from histwatch._logs.traces import Span, Spans
from histwatch._record import CallRecord
from histwatch._sinks.attributes import CONVERSATION_ID, KIND

DEFAULT_DAYS = 7
_TIMEOUT = 60  # seconds
_NOT_JAEGER = "give the address of Jaeger's UI, usually on port 16686"

_Value = TypeVar("_Value")


class _NoSuchApi(ValueError):
    """The server does not have this address, or answers it with something other than Jaeger's JSON."""


class _NoTraces(_NoSuchApi):
    """The API v3 answers a search with no match with 404."""


def read(url: str, filters: Filters, spans: Spans, warn: Warn) -> list[CallRecord]:
    """`url` is the UI's address, or that of a search or a trace in it."""
    address = urlsplit(url)
    root, _, trace_id = address.path.rstrip("/").removesuffix("/search").partition("/trace/")
    api, services = _connect(_Server(url, root))
    if trace_id:
        return list(spans.read(api.trace(trace_id)))

    chosen_service = filters.service or dict(parse_qsl(address.query)).get("service")
    calls: list[CallRecord] = []
    for service in [chosen_service] if chosen_service else services:
        own = list(spans.read(_search(api, service, _own_tags(filters), filters, warn)))
        if not own:
            own = list(spans.read(_search(api, service, conventions.SEARCH_TAGS, filters, warn)))
        calls += own
    return without_repeats(calls)  # a trace with both main and side calls is found by two searches


def _connect(server: "_Server") -> tuple["_OlderApi | _ApiV3", list[Any]]:
    """The older API is tried first, because v3 can search by attribute only from Jaeger 2.19."""
    try:
        return _OlderApi(server), _OlderApi(server).services()
    except _NoSuchApi:
        return _ApiV3(server), _ApiV3(server).services()


def _search(
    api: "_OlderApi | _ApiV3",
    service: str,
    searches: Iterable[Mapping[str, str]],
    filters: Filters,
    warn: Warn,
) -> Iterator[Span]:
    until_ns = filters.until_ns or time.time_ns()
    since_ns = filters.since_ns
    if since_ns is None:
        since_ns = until_ns - DEFAULT_DAYS * 86400 * 10**9
    for tags in searches:
        found = list(api.search(service, tags, since_ns, until_ns, filters.max_traces))
        if len({span.trace for span in found}) >= filters.max_traces:
            warn(
                f"Jaeger's result limit of {filters.max_traces:,} traces cut the data for {service}, "
                "so calls may be missing; raise --max-traces, or narrow --since and --until"
            )
        yield from (span for span in found if span.service == service)


def _own_tags(filters: Filters) -> list[dict[str, str]]:
    if filters.conversation:
        return [{CONVERSATION_ID: filters.conversation}]
    # Jaeger matches tags only by exact value, so it takes one search for each kind to find all our spans.
    return [{KIND: "main"}, {KIND: "side"}]


class _OlderApi:
    def __init__(self, server: "_Server") -> None:
        self._server = server

    def services(self) -> list[Any]:
        return self._server.get("services", "data", list)

    def trace(self, trace_id: str) -> Iterator[Span]:
        return jaeger.spans_of(self._server.get(f"traces/{quote(trace_id)}", "data", list))

    def search(
        self, service: str, tags: Mapping[str, str], since_ns: int, until_ns: int, limit: int
    ) -> Iterator[Span]:
        query = {
            "service": service,
            "tags": json.dumps(tags),
            "start": max(1, since_ns // 1000),
            "end": until_ns // 1000,
            "limit": limit,
        }
        return jaeger.spans_of(self._server.get(f"traces?{urlencode(query)}", "data", list))


class _ApiV3:
    def __init__(self, server: "_Server") -> None:
        self._server = server

    def services(self) -> list[Any]:
        return self._server.get("v3/services", "services", list)

    def trace(self, trace_id: str) -> Iterator[Span]:
        return otlp.spans_of(self._server.get(f"v3/traces/{quote(trace_id)}", "result", dict))

    def search(
        self, service: str, tags: Mapping[str, str], since_ns: int, until_ns: int, limit: int
    ) -> Iterator[Span]:
        query = {
            "query.service_name": service,
            "query.attributes": json.dumps(tags),
            "query.start_time_min": _rfc_3339(since_ns),
            "query.start_time_max": _rfc_3339(until_ns),
            "query.search_depth": limit,
        }
        try:
            return otlp.spans_of(self._server.get(f"v3/traces?{urlencode(query)}", "result", dict))
        except _NoTraces:
            return iter(())


def _rfc_3339(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns / 10**9, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class _Server:
    def __init__(self, url: str, root: str) -> None:
        address = urlsplit(url)
        self._login, _, host = address.netloc.rpartition("@")
        self._base = f"{address.scheme}://{host}{root}/api/"

    def get(self, path: str, key: str, kind: type[_Value]) -> _Value:
        """The value under this key in Jaeger's answer."""
        body = self._fetch(path)
        try:
            value = parse_json(body.decode())[key] or kind()
        except (ValueError, TypeError, KeyError):
            value = None
        if not isinstance(value, kind):
            raise _NoSuchApi(f"its answer is not Jaeger's JSON; {_NOT_JAEGER}")
        return value

    def _fetch(self, path: str) -> bytes:
        request = Request(self._base + path)
        if self._login:
            token = base64.b64encode(unquote(self._login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        try:
            with urlopen(request, timeout=_TIMEOUT) as response:
                body: bytes = response.read(files.MAX_CHARACTERS + 1)
        except HTTPError as error:
            with error:
                raise _refusal(error) from None
        except HTTPException as error:
            raise ValueError(f"no HTTP answer came ({type(error).__name__}); {_NOT_JAEGER}") from None
        except OSError as error:
            raise ValueError(f"cannot reach Jaeger ({getattr(error, 'reason', error)})") from None
        if len(body) > files.MAX_CHARACTERS:
            raise ValueError(f"Jaeger's answer is {files.TOO_LONG}; lower --max-traces")
        if not Footprint(body.decode(errors="replace")).fits:
            raise ValueError(f"Jaeger's answer is {TOO_LARGE}; lower --max-traces")
        return body


def _refusal(error: HTTPError) -> ValueError:
    try:
        body = fields(parse_json(error.read(4096).decode()))
    except (ValueError, OSError, HTTPException):
        body = {}
    v3_cause = fields(body.get("error")).get("message")
    older_causes = [fields(one).get("msg") for one in elements(body.get("errors"))]
    advice = "put a login in the address, as USER:PASSWORD@HOST" if error.code == 401 else _NOT_JAEGER
    message = f"it answered {error.code} {error.reason}; {v3_cause or next(iter(older_causes), advice)}"
    if error.code != 404:
        return ValueError(message)
    return _NoTraces(message) if v3_cause else _NoSuchApi(message)
