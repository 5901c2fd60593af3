"""Model calls that are sent with httpx, by the app itself or by a client that has no wrapper of its own."""

from histwatch._capture.transports._httpx_transport import integration

INTEGRATION = integration("httpx")
