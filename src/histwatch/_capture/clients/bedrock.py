"""Amazon Bedrock through botocore and aiobotocore. `_make_api_call` runs once, whatever the retries."""

from typing import Any
from urllib.parse import quote

from histwatch._capture import bodies, transport_calls
from histwatch._capture.exchange import Exchange, open_claim
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import argument
from histwatch._engine import runtime as _runtime
from histwatch._guard import Guard

# How each operation's path ends. The formats know a call by its path.
_PATHS = {
    "Converse": "converse",
    "ConverseStream": "converse-stream",
    "InvokeModel": "invoke",
    "InvokeModelWithResponseStream": "invoke-with-response-stream",
}
_UNWATCHED = ("Bedrock Agents", "SageMaker endpoints", "an InvokeModel body that is a file")
_READING = Guard("reading a request")


def _watch(wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
    exchange = _begin(client, args, kwargs) if _may_be_call(args, kwargs) else None
    if exchange is None:
        return wrapped(*args, **kwargs)
    with exchange.sending():
        result = wrapped(*args, **kwargs)
    exchange.follow(_follow, result)
    return result


def _watch_async(wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
    if _may_be_call(args, kwargs):
        return _call_async(wrapped, client, args, kwargs)
    return wrapped(*args, **kwargs)


async def _call_async(wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
    exchange = _begin(client, args, kwargs)
    if exchange is None:
        return await wrapped(*args, **kwargs)
    with exchange.sending():
        result = await wrapped(*args, **kwargs)
    exchange.follow(_follow, result)
    return result


def _may_be_call(args: Arguments, kwargs: Keywords) -> bool:
    return (args[0] if args else kwargs.get("operation_name")) in _PATHS


def _begin(client: Any, args: Arguments, kwargs: Keywords) -> Exchange | None:
    with _READING:
        is_bedrock = client.meta.service_model.service_name == "bedrock-runtime"
        if not is_bedrock or open_claim() or _runtime.active() is None:
            return None
        operation = argument(args, kwargs, 0, "operation_name")
        params = argument(args, kwargs, 1, "api_params")
        model = quote(str(params.get("modelId", "")), safe="")
        url = f"{client.meta.endpoint_url}/model/{model}/{_PATHS[operation]}"
        # InvokeModel takes the vendor's own JSON.
        body = (
            transport_calls.parsed(params["body"]) if "body" in params else transport_calls.snapshot(params)
        )
        return transport_calls.begin_call(url, body, by_model_client=True)
    return None


def _follow(result: Any, exchange: Exchange) -> None:
    """A stream or a body is followed through the HTTP response inside it, so the app keeps the real one."""
    unread = result.get("stream") or result.get("body")
    if unread is None:
        exchange.call.finish(exchange.wire_format.parse_reply(result))
        return
    raw = unread._raw_stream
    if hasattr(raw, "aiter_raw"):
        bodies.follow_httpx(raw, exchange)
    elif hasattr(raw, "content"):
        bodies.follow_aiohttp(raw, exchange)
    else:
        headers = result.get("ResponseMetadata", {}).get("HTTPHeaders", {})
        unread._raw_stream = bodies.followed_urllib3(raw, 200, headers, exchange)


INTEGRATIONS = (
    Integration(
        name="botocore",
        distribution="botocore",
        patches=(Patch("botocore.client", "BaseClient._make_api_call", _watch),),
        unwatched=_UNWATCHED,
    ),
    Integration(
        name="aiobotocore",
        distribution="aiobotocore",
        patches=(Patch("aiobotocore.client", "AioBaseClient._make_api_call", _watch_async),),
        unwatched=_UNWATCHED,
    ),
)
