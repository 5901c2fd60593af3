import json

import pytest
from hypothesis import given

from histwatch import _formats
from histwatch._formats.protocol import HEAD_CHARS, Began, Ended, FirstContent
from histwatch._model import Media, Message
from support.bodies import damaged

PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
SETUP = {"model": "models/gemini-live", "systemInstruction": {"parts": [{"text": "You sell tickets."}]}}
TYPED = {"client_content": {"turns": [{"role": "user", "parts": [{"text": "Hi"}]}], "turnComplete": True}}
MICROPHONE = {"realtime_input": {"audio": {"data": "A" * 4_000, "mime_type": "audio/pcm"}}}
SOUND = {
    "serverContent": {
        "modelTurn": {"parts": [{"inlineData": {"mimeType": "audio/pcm", "data": "A" * 4_000}}]}
    }
}
CALL = {"toolCall": {"functionCalls": [{"id": "1", "name": "times", "args": {}}]}}
RESULT = {"tool_response": {"functionResponses": [{"id": "1", "name": "times", "response": {"at": "9"}}]}}
SPEECH = Message("user", media=(Media("audio"),))


def done(prompt=100):
    usage = {"promptTokenCount": prompt, "responseTokenCount": 20, "totalTokenCount": prompt + 20}
    return {"serverContent": {"turnComplete": True}, "usageMetadata": usage}


class Connection:
    """Gives a session only the frames that it wants, as a transport does."""

    def __init__(self, path=PATH, **setup):
        self.session = _formats.for_socket(path).session(path=path)
        self.steps = []
        self.decoded = 0
        self.send({"setup": SETUP | setup})
        self.receive({"setupComplete": {}})

    def send(self, *frames):
        self._pass(frames, lambda head, _tail: self.session.wants_sent(head), self.session.sent)

    def receive(self, *frames):
        self._pass(frames, self.session.wants_received, self.session.received)

    def _pass(self, frames, wants, take):
        for frame in frames:
            text = json.dumps(frame, indent=2)
            if wants(text[:HEAD_CHARS], text[-HEAD_CHARS:]):
                self.decoded += 1
                self.steps += take(frame)

    @property
    def requests(self):
        return [step.request for step in self.steps if isinstance(step, Began)]

    @property
    def replies(self):
        return [step.reply for step in self.steps if isinstance(step, Ended)]

    @property
    def inputs(self):
        return [list(map(request.parse, request.items)) for request in self.requests]


def test_each_turn_of_the_model_is_one_call_with_the_servers_totals():
    live = Connection()
    for prompt in (100, 140):
        live.send(TYPED)
        live.receive({"serverContent": {"modelTurn": {"parts": [{"text": "Hello."}]}}}, done(prompt))
    assert [type(step) for step in live.steps] == [Began, FirstContent, Ended] * 2
    assert [(reply.input_tokens, reply.output_tokens) for reply in live.replies] == [(100, 20), (140, 20)]
    assert live.replies[0].messages == (Message("assistant", "Hello."),)
    assert live.inputs == [[Message("user", "Hi")]] * 2
    first, second = live.requests
    assert (first.model, first.instructions, first.history) == ("gemini-live", "You sell tickets.", "opaque")
    assert first.server_conversation == second.server_conversation is not None


def test_a_spoken_turn_decodes_only_the_first_sound_of_the_reply():
    live = Connection()
    live.decoded = 0
    live.send(*[MICROPHONE] * 50)
    live.receive(*[SOUND] * 50, done())
    assert live.decoded == 2
    assert live.inputs == [[SPEECH]]


def test_text_sent_beside_the_sound_is_input():
    live = Connection()
    live.send({"realtimeInput": {"text": "Hi"}})
    live.receive(done())
    assert live.inputs == [[Message("user", "Hi")]]


def test_a_tool_result_that_the_model_used_in_its_turn_is_not_the_next_input():
    live = Connection()
    live.receive(SOUND, CALL)
    live.send(RESULT)
    live.receive(SOUND, done(), SOUND, done())
    assert live.inputs == [[SPEECH], [SPEECH]]


@pytest.mark.parametrize("is_early", [False, True])
def test_a_tool_result_that_starts_a_turn_is_its_input(is_early):
    live = Connection()
    live.receive(CALL)
    live.send(*[RESULT] * is_early)
    live.receive(done())
    live.send(*[RESULT] * (not is_early))
    live.receive(SOUND, done())
    assert [[message.role for message in messages] for messages in live.inputs] == [["user"], ["tool"]]


def test_an_interrupted_turn_is_cancelled():
    live = Connection()
    live.receive(SOUND, {"serverContent": {"interrupted": True}}, done())
    assert live.replies[0].finish_reasons == ("cancelled",)


def test_a_turn_with_no_output_and_no_usage_is_no_call():
    live = Connection()
    live.receive({"serverContent": {"turnComplete": True}})
    assert not live.steps


@pytest.mark.parametrize("compression", [{"triggerTokens": "25600"}, {"trigger_tokens": 25_600}])
def test_the_trigger_of_compression_is_a_watermark(compression):
    live = Connection(contextWindowCompression=compression)
    live.receive(done())
    assert (live.requests[0].provider_may_trim, live.requests[0].provider_watermark) == (True, 25_600)


def test_a_resumed_session_is_the_same_conversation_and_another_is_not():
    first = Connection()
    first.receive(done(), {"sessionResumptionUpdate": {"newHandle": "secret", "resumable": True}})
    resumed = Connection(sessionResumption={"handle": "secret"})
    other = Connection(sessionResumption={})
    for live in (resumed, other):
        live.receive(done())
    assert resumed.requests[0].server_conversation == first.requests[0].server_conversation
    assert other.requests[0].server_conversation != first.requests[0].server_conversation


def test_vertex_is_known_by_its_path():
    live = Connection("/ws/google.cloud.aiplatform.v1.LlmBidiService/BidiGenerateContent")
    live.receive(done())
    assert live.requests[0].provider == "gcp.vertex_ai"


@given(damaged([{"setup": SETUP}, TYPED, CALL, RESULT, SOUND, done()]))
def test_damaged_frames_end_no_call_that_has_not_begun(frames):
    live = Connection()
    for frame in frames:
        live.send(frame)
        live.receive(frame)
    assert len(live.requests) - len(live.replies) in (0, 1)


@pytest.mark.parametrize(
    "usage", [{}, {"usageMetadata": done()["usageMetadata"]}], ids=["alone", "with usage"]
)
def test_the_end_of_a_turn_is_seen_in_a_frame_that_starts_with_sound(usage):
    connection = Connection()
    connection.receive(
        SOUND, SOUND, {"serverContent": SOUND["serverContent"] | {"turnComplete": True}} | usage
    )
    assert [reply.input_tokens for reply in connection.replies] == [100 if usage else None]


def test_a_model_that_goes_on_by_itself_does_not_show_that_a_person_spoke():
    working = done() | {"serverContent": {"turnComplete": True, "interactionStatus": "IN_PROGRESS"}}
    idle = {"serverContent": {"interactionStatus": "IDLE"}}
    connection = Connection()
    connection.receive(SOUND, working, SOUND, working, idle, SOUND, done())
    assert connection.inputs == [[SPEECH], [], [SPEECH]]
