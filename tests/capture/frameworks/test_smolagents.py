import itertools

import pytest

from support.scenario import MODEL, SYSTEM

pytest.importorskip("smolagents")

from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent

_numbers = itertools.count(10)


def agent(kind, name="guide", **options):
    model = OpenAIModel(MODEL)
    return kind(tools=[], model=model, name=name, instructions=SYSTEM, verbosity_level=-1, **options)


def answering(body):
    """Ask the clerk about opening hours, if there is one, and then give a final answer."""
    if "<end_plan>" in body.get("stop", ()):
        return None
    newest = body["messages"][-1]["content"][-1]["text"].rpartition("New task:")[2]
    asks = "Check the opening hours" in newest and "clerk" in str(body["messages"][0])
    name, argument = ("clerk", "task") if asks else ("final_answer", "answer")
    text = f"The tram to the old harbour takes about {next(_numbers)} minutes."
    if body.get("tools"):
        return {"tool": name, "arguments": {argument: text}}
    return f"Thought: this is simple.\n<code>\n{name}({argument}={text!r})\n</code>"


@pytest.mark.parametrize("kind", [ToolCallingAgent, CodeAgent])
@pytest.mark.parametrize("stream", [False, True])
def test_a_kept_memory_with_a_managed_agent(scenario, kind, stream):
    def talk(person):
        clerk = agent(ToolCallingAgent, "clerk", description="Knows when places open.")
        guide = agent(kind, managed_agents=[clerk], stream_outputs=stream)
        for text in scenario.turns(person):
            steps = guide.run(text, reset=False, stream=stream)
            if stream:
                list(steps)

    scenario.server.reply = answering
    scenario.run(talk)
    scenario.check(owner="smolagents", agent="guide", side_calls=5)
    assert len({call["conversation.id"] for call in scenario.telemetry.calls}) == 2


def test_plans_are_state_made_by_side_calls_and_old_steps_can_be_dropped(scenario):
    plans = {}

    def talk(person):
        guide = agent(ToolCallingAgent, planning_interval=5)
        for turn, text in enumerate(scenario.turns(person), 1):
            del guide.memory.steps[:-9]
            guide.run(text, reset=False)
            plans[person, turn] = [step.plan for step in guide.memory.steps if hasattr(step, "plan")]

    scenario.server.reply = answering
    scenario.run(talk)
    scenario.check(owner="smolagents", side_calls=24, state=lambda person, turn: plans[person, turn])
    assert scenario.summary_tokens("mira") == 0


def test_a_reset_starts_a_new_conversation(scenario):
    scenario.server.reply = answering
    guide = agent(ToolCallingAgent)
    for reset in (True, False, True):
        guide.run("Hi", reset=reset)
    first, second, third = (call["conversation.id"] for call in scenario.telemetry.calls)
    assert first == second != third
