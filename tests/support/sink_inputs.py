"""Ready-made CallRecords, for testing what comes after the analysis."""

from opentelemetry.context import Context

from histwatch._model import Billing, CallSite, Message, Reply, Request
from histwatch._record import Block, CallRecord, Compaction, Finding, Forecast, Growth, Parts, ToolUse

REQUEST = Request("chat", "gpt-4o", (), lambda _: Message("user"))
ANSWERED = Reply(input_tokens=30)

BARE = CallRecord(
    conversation_id="c1",
    conversation_source="inferred",
    kind="main",
    message_count=2,
    input_tokens=30,
    token_source="counted",
    parts=Parts(10, current=20),
    model="gpt-4o",
)

# Every field differs from its default, and from the other fields.
FULL = CallRecord(
    conversation_id="订单-7",
    conversation_source="framework",
    turn=4,
    call=6,
    kind="main",
    message_count=13,
    input_tokens=3600,
    token_source="reported",
    parts=Parts(100, 2000, 30, 40, 500, 600, 70, 260),
    model="claude-sonnet-4-5",
    provider="anthropic",
    api="messages",
    response_model="claude-sonnet-4-5-20250929",
    started_ns=1_790_000_000_000_000_000,
    duration_ns=850_000_000,
    error="APIConnectionError",
    output_tokens=55,
    cached_tokens=1024,
    tool_result_tokens=1200,
    summary_tokens=300,
    server_tokens=150,
    mode="A",
    owner="langgraph",
    basis="marked",
    growth=Growth("sawtooth", 410.5, 820.3, "history", (900, 3000, 7200, 3600), True),
    window_limit=8000,
    window_used=0.45,
    watermark=6400,
    forecast=Forecast(turns_left=5, calls_left=10, calls_left_low=7, calls_left_high=21),
    compaction=Compaction(7200, 9),
    status="growing",
    findings=(
        Finding(
            "large_block",
            "Message 5, from search, has 1,200 tokens.",
            "Pass a reference.",
            topic="search",
            position=5,
            tool="search",
            wasted_tokens=1100,
            wasted_so_far=2200,
        ),
        Finding("compaction_late", "It compacted at 90% of the limit.", "Compact sooner.", first=False),
    ),
    largest=(Block(1200, 5, "tool", "search"), Block(300, 2, "user")),
    trimmed_tokens=77,
    room_left=4144,
    passing_tokens=1100,
    system_prompt_tokens=170,
    curve="researcher",
    turn_basis="followed",
    opens_turn=True,
    caller="5c1e09ab",
    labels={"release": "41"},
    site=CallSite("/app/chat.py", 27, "answer"),
    first_token_ms=312.5,
    cache_written_tokens=512,
    billed_input_tokens=9000,
    billed_cached_tokens=4096,
    prompt_tokens=3600,
    tools=ToolUse({"search": 400, "订票": 200}, {"search": 1200}, {"订票": 1}),
    facts={"allergy": 1},
    host="anthropic",
    reasoning_tokens=12,
    counted_output_tokens=30,
    billing=Billing("flex", 400, 100, 200, 10, 5, searches=1),
)


def emit(sinks, record=BARE, request=REQUEST, reply=ANSWERED, parent=None):
    for sink in sinks:
        sink.emit(record, request, reply, parent or Context())
