"""How the views order and name the curves of a conversation that has several agents."""

from histwatch._logs.options import label_of
from histwatch._report import prices
from histwatch._report.conversations import Conversation


def curves_worst_first(conversation: Conversation) -> list[Conversation]:
    """The first curve stands for the conversation in tables."""
    if not conversation.agents:
        return [conversation]
    worst = conversation.all_findings[0] if conversation.all_findings else None

    def rank(curve: Conversation) -> tuple[bool, bool, float]:
        has_worst = any(finding is worst for finding in curve.findings)
        return (not has_worst, not curve.at_the_limit, curve.distance_to_limit)

    return sorted(conversation.curves, key=rank)


def worst_curve(conversation: Conversation) -> Conversation:
    return curves_worst_first(conversation)[0]


def agent_name(curve: Conversation, conversation: Conversation) -> str:
    """The label `agent`, if it tells this curve from the others. It is empty if there are no others."""
    if not conversation.agents:
        return ""
    label = label_of(curve.last, "agent")
    taken = [label_of(other.last, "agent") for other in conversation.curves if other is not curve]
    if label and label not in taken:
        return label
    return curve.curve or "main"


def cost_with_agents(conversation: Conversation) -> float | None:
    return prices.sum_if_known([curve.cost for curve in conversation.curves])
