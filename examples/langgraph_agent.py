"""A LangGraph agent that sends one message a turn, while its checkpointer resends all the earlier ones.

Nothing in this file knows of histwatch. It reads one message a line, and talks to any OpenAI-compatible
endpoint:

    pip install langchain langchain-openai
    export OPENAI_API_KEY=...           # and OPENAI_BASE_URL and OPENAI_MODEL, for another server
    histwatch run -- python examples/langgraph_agent.py
"""

import os
import sys
import uuid

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

SYSTEM = """You are the assistant of a bicycle shop. Be brief.

## User profile
Rides to work every day. Bought a touring bike in May.

Current state:
open order: 1042
"""


def order_status(order: int) -> str:
    """Say where an order is."""
    return f"Order {order} has left the warehouse and arrives on Friday."


agent = create_agent(
    ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini")),
    tools=[order_status],
    system_prompt=SYSTEM,
    checkpointer=InMemorySaver(),
)
config = {"configurable": {"thread_id": f"shop-{uuid.uuid4().hex[:8]}"}}

for line in filter(None, map(str.strip, sys.stdin)):
    answer = agent.invoke({"messages": [{"role": "user", "content": line}]}, config)["messages"][-1]
    usage = f" [{answer.usage_metadata['input_tokens']} input tokens]" if answer.usage_metadata else ""
    print(f"{answer.text}{usage}", flush=True)
