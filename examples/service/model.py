"""A stand-in for the model, so that the service needs no key: `python model.py [PORT]`.

It streams a made-up answer in OpenAI's format, and bills one token for each word.
"""

import json
import random
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PLACES = ["harbour", "market", "garden", "ferry", "bridge", "museum", "tower", "square", "station", "river"]
TOKENS_AROUND_A_MESSAGE = 4


def chunks_for(request):
    words = f"Start at the {', then the '.join(random.sample(PLACES, 5))}.".split()
    for word in words:
        yield {"choices": [{"index": 0, "delta": {"content": f"{word} "}}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}

    if request.get("stream_options", {}).get("include_usage"):
        sent = sum(len(each["content"].split()) + TOKENS_AROUND_A_MESSAGE for each in request["messages"])
        usage = {"prompt_tokens": sent, "completion_tokens": len(words), "total_tokens": sent + len(words)}
        yield {"choices": [], "usage": usage}


class Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        head = {"id": random.randbytes(8).hex(), "object": "chat.completion.chunk", "model": request["model"]}
        for chunk in chunks_for(request):
            self.wfile.write(f"data: {json.dumps(head | chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8001
    ThreadingHTTPServer(("127.0.0.1", port), Model).serve_forever()
