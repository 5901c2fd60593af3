"""A forking server handles each request in a child, which closes the connection and calls os._exit."""

from typing import Any

from histwatch._capture import servers
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch


def _shutdown_request(wrapped: Any, server: Any, args: Arguments, kwargs: Keywords) -> Any:
    try:
        return wrapped(*args, **kwargs)  # first, so that the client does not wait
    finally:
        is_forking = hasattr(server, "active_children")
        if is_forking and "socketserver.process_request" in servers.callers():  # only the child gets there
            servers.flush(is_job=True, is_last=True)


INTEGRATION = Integration(
    "socketserver",
    "socketserver",
    (
        Patch("socketserver", "TCPServer.shutdown_request", _shutdown_request),
        Patch("socketserver", "UDPServer.shutdown_request", _shutdown_request),
    ),
)
