"""A loopback server that speaks the Messages API.

    with FakeApi(error(429), answer(skip_tests)) as api:
        ...  # base_url=api.url
    api.requests  # the JSON bodies, in order

A reply is a function from the request body to (status, body). Once the scripted ones run out,
`default` answers: unless it is given, by executing every command whole.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

USAGE = {
    "input_tokens": 100,
    "output_tokens": 20,
    "cache_read_input_tokens": 7,
    "cache_creation_input_tokens": 3,
}


def turn(request, position=-1):
    """What one message of a request holds."""
    return json.loads(request["messages"][position]["content"][0]["text"])


def text(words, stop_reason="end_turn"):
    return lambda request: (
        200,
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [{"type": "text", "text": words}] if words else [],
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": USAGE,
        },
    )


def answer(change=lambda command: {}):
    """`change` gets each command's record, and gives the fields to alter or None to omit it."""

    def reply(request):
        decisions = [
            {
                "index": command["index"],
                "hash": command["hash"],
                "reason": "it builds the project",
                "action": "execute",
                "scope": "whole",
                "substring": "",
                "creates": [],
                **changes,
            }
            for command in _asked(request)
            if (changes := change(command)) is not None
        ]
        return text(json.dumps({"decisions": decisions}))(request)

    return reply


def error(status, message="It went wrong"):
    return lambda _: (status, {"type": "error", "error": {"type": "api_error", "message": message}})


def _asked(request):
    wanted, position = turn(request)["decide"], -1
    while "events" not in turn(request, position):  # a correction names earlier commands
        position -= 2
    return [event for event in turn(request, position)["events"] if event["index"] in wanted]


class FakeApi:
    def __init__(self, *replies, default=None):
        self.replies = list(replies)
        self.default = default or answer()
        self.requests = []
        self.headers = []
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                api.requests.append(request)
                api.headers.append(self.headers)
                reply = api.replies.pop(0) if api.replies else api.default
                status, body = (reply if self.path == "/v1/messages" else error(404))(request)
                data = json.dumps(body).encode()
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(data)))
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
