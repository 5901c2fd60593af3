"""Amazon Bedrock through aioboto3 and aiobotocore."""

from histwatch._capture.clients import _bedrock, botocore
from histwatch._capture.patching import Integration, Patch

INTEGRATION = Integration(
    name="aiobotocore",
    distribution="aiobotocore",
    patches=(Patch("aiobotocore.client", "AioBaseClient._make_api_call", _bedrock.watch_async),),
    unwatched=botocore.INTEGRATION.unwatched,
)
