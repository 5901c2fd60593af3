"""Amazon Bedrock through boto3 and botocore: Converse and InvokeModel, whole and streamed."""

from histwatch._capture.clients import _bedrock
from histwatch._capture.patching import Integration, Patch

INTEGRATION = Integration(
    name="botocore",
    distribution="botocore",
    patches=(Patch("botocore.client", "BaseClient._make_api_call", _bedrock.watch),),
    unwatched=("Bedrock Agents", "SageMaker endpoints", "an InvokeModel body that is a file"),
)
