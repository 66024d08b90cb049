"""Server-sent events, however a server spells them and wherever the network cuts them."""

import json

import anthropic
import httpx2
import openai
import pytest

from actors.messages import Text
from actors.models import Anthropic, OpenAI
from actors.models._sse import EventDecoder
from tests.models.asking import ask, failure
from tests.models.wire.chat import chunk

LINES = [
    ": hello",
    "event: a",
    "id: 7",
    "data: one",
    "data:  two",
    "data",
    "",
    "data:é\u2028\x0c:",
    "",
    "data: cut",
]
EVENTS = [(b"a", b"one\n two\n"), (b"", "é\u2028\x0c:".encode())]


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"])
def test_events_are_the_same_wherever_their_bytes_are_cut(ending):
    data = ending.join(LINES).encode()
    for size in range(1, len(data) + 1):
        decoder = EventDecoder()
        pieces = [data[at : at + size] for at in range(0, len(data), size)]
        assert [event for piece in pieces for event in decoder.feed(piece)] == EVENTS


def answering(data, content_type="text/event-stream"):
    response = httpx2.Response(200, headers={"content-type": content_type}, content=data)
    return httpx2.AsyncClient(transport=httpx2.MockTransport(lambda request: response))


async def test_an_error_event_may_be_plain_words_and_shows_no_secret_of_its_request():
    async def sign(request):
        request.headers["x-session-token"] = "only-the-request-knows"

    http = answering(b"event: error\ndata: Bad token only-the-request-knows\n\n")
    http.event_hooks = {"request": [sign]}
    async with anthropic.AsyncAnthropic(api_key="k", base_url="http://127.0.0.1", http_client=http) as client:
        assert str(await failure(Anthropic("m", client=client))).endswith("Bad token [key]")


async def test_nothing_after_done_is_read():
    events = [
        json.dumps(chunk({"content": "Hi"}, "stop")),
        "[DONE]",
        json.dumps(chunk({"content": " there"})),
    ]
    http = answering("".join(f"data: {event}\n\n" for event in events).encode())
    async with openai.AsyncOpenAI(api_key="k", base_url="http://127.0.0.1", http_client=http) as client:
        assert (await ask(OpenAI("m", client=client))).content == [Text("Hi")]


async def test_bedrocks_frames_are_left_to_the_clients_own_decoder():
    class LineByLine(anthropic.AsyncAnthropic):
        """Bedrock's client differs in this method too. Its decoder would need botocore."""

        def _make_sse_decoder(self, options=None):
            return self

        async def aiter_bytes(self, chunks):
            for line in b"".join([piece async for piece in chunks]).decode().splitlines():
                yield anthropic._streaming.ServerSentEvent(event="completion", data=line)

    events = [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ]
    http = answering("\n".join(map(json.dumps, events)).encode(), "application/vnd.amazon.eventstream")
    async with LineByLine(api_key="k", base_url="http://127.0.0.1", http_client=http) as client:
        assert (await ask(Anthropic("m", client=client))).content == [Text("Hi")]
