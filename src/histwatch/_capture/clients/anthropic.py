"""The anthropic client: messages and beta messages, direct and on Bedrock, Vertex and Foundry."""

from typing import Any

from histwatch import _scope
from histwatch._capture.http_calls import Endpoints
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch, Wrapper
from histwatch._capture.scoping import framework_scope
from histwatch._formats.values import fields
from histwatch._model import Scope

_MODULE = "anthropic._base_client"  # the cloud clients share only this base with Anthropic


class _Endpoints(Endpoints):
    def scope_of(self, client: Any) -> Scope | None:
        options = fields(getattr(client, "_open_telemetry", None))
        if conversation_id := _scope.id_text(options.get("conversation_id")):
            return framework_scope(None, conversation_id)
        return None

    def may_rewrite(self, client: Any) -> bool:
        return bool(getattr(client, "middleware", None))


_ENDPOINTS = _Endpoints("anthropic")


def _patches(client: str, watch: Wrapper) -> tuple[Patch, Patch]:
    """Watch whichever method gets the body as plain data, once.

    Newer clients prepare the body inside `request`, so it still holds the app's unread generators there.
    Older ones prepare it earlier, and either have no `_request` or call it again on every retry.
    """

    def request(wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        if _prepares_late(instance):
            return wrapped(*args, **kwargs)
        return watch(wrapped, instance, args, kwargs)

    def prepared(wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        if _prepares_late(instance):
            return watch(wrapped, instance, args, kwargs)
        return wrapped(*args, **kwargs)

    return (
        Patch(_MODULE, f"{client}.request", request),
        Patch(_MODULE, f"{client}._request", prepared, optional=True),
    )


def _prepares_late(client: object) -> bool:
    return hasattr(client, "_copy_and_prepare") and hasattr(client, "_request")


INTEGRATION = Integration(
    name="anthropic",
    distribution="anthropic",
    patches=(
        *_patches("SyncAPIClient", _ENDPOINTS.watch),
        *_patches("AsyncAPIClient", _ENDPOINTS.watch_async),
    ),
    unwatched=("message batches", "legacy completions"),
)
