"""Stands in for the OpenTelemetry Collector, which neither Debian nor conda-forge has.

It takes OTLP and offers the metrics to Prometheus. Like the Collector, it keeps offering a series for a while
after the last time that it was sent, and so also after its worker has ended.
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.otlp import Receiver, values


class Collector(Receiver):
    def __init__(self, kept_seconds):
        super().__init__()
        self._kept_seconds = kept_seconds
        self._series = {}  # the newest value of each, and when it came
        self._lock = threading.Lock()
        self._page = HTTPServer(("127.0.0.1", 0), _Page)
        self._page.collector = self
        self.scraped_at = f"127.0.0.1:{self._page.server_port}"

    def __enter__(self):
        threading.Thread(target=self._page.serve_forever, args=(0.01,), daemon=True).start()
        return super().__enter__()

    def __exit__(self, *_):
        self._page.shutdown()
        self._page.server_close()
        super().__exit__()

    def take(self, path, body):
        with self._lock:
            super().take(path, body)
            for resource, metric in self.metrics:
                worker = {"job": resource["service.name"], "instance": resource["service.instance.id"]}
                for name, point, value in _samples(metric):
                    self._series[_series(name, worker | values(point.attributes))] = (value, time.monotonic())
            self.metrics.clear()

    def page(self):
        oldest = time.monotonic() - self._kept_seconds
        with self._lock:
            return "".join(
                f"{series} {value}\n" for series, (value, at) in self._series.items() if at > oldest
            )


def _samples(metric):
    """A histogram's buckets are left out."""
    kind = metric.WhichOneof("data")
    for point in getattr(metric, kind).data_points:
        if kind == "histogram":
            yield f"{metric.name}_sum", point, point.sum
            yield f"{metric.name}_count", point, point.count
        else:
            suffix = "_total" if kind == "sum" and metric.sum.is_monotonic else ""
            yield metric.name + suffix, point, getattr(point, point.WhichOneof("value"))


def _series(name, labels):
    pairs = ",".join(f"{key.replace('.', '_')}={json.dumps(str(value))}" for key, value in labels.items())
    return f"{name.replace('.', '_')}{{{pairs}}}"


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(self.server.collector.page().encode())

    def log_message(self, *_):
        pass
