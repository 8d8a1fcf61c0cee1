"""A scripted loopback server that streams the Messages API, for the real Claude Code client.

A script is a list of the model's turns: `bash(...)`, `call(...)` or `say(...)`, or a function from
the request to one of those. A function runs while the client waits, so it can play the user's hand.
A list of them is one message. `refusal()` and `failure(...)` are turns that go wrong.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def say(text):
    return {"type": "text", "text": text}


def call(tool, **arguments):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool, "input": arguments}


def bash(command):
    return call("Bash", command=command)


def refusal():
    return say("I can't help with that.") | {"stop": "refusal"}


def failure(status, kind, message, headers=None):
    return {"status": status, "error": {"type": kind, "message": message}, "headers": headers or {}}


def text_of(value):
    """All the text in a request, a message or a block."""
    if isinstance(value, dict):
        return text_of([value[k] for k in ("system", "messages", "content", "text") if k in value])
    return value if isinstance(value, str) else "\n".join(map(text_of, value))


class Mock:
    """`requests` has the conversation's bodies, in order, and `strays` names the rest.

    `headers` go with `requests`. With `toolless`, a request that offers no tools is part of the
    conversation too. `then` is the turn for all that comes after the script.
    """

    def __init__(self, script=(), *, toolless=False, then=None):
        self.script, self._toolless, self._then = list(script), toolless, then or say("Done.")
        self.requests, self.headers, self.strays, self.errors = [], [], [], []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                if self.path.split("?")[0] != "/v1/messages" or not request.get("stream"):
                    return self.refuse()
                turn = mock._next(request, self.headers)
                if "status" in turn:
                    data = json.dumps({"type": "error", "error": turn["error"]}).encode()
                    self.send_response(turn["status"])
                    for header in ({"content-type": "application/json"} | turn["headers"]).items():
                        self.send_header(*header)
                else:
                    data = "".join(
                        f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
                        for event in _events(request["model"], turn)
                    ).encode()
                    self.send_response(200)
                    self.send_header("content-type", "text/event-stream")
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)
                return None

            def refuse(self):
                mock.strays.append(f"{self.command} {self.path}")
                self.send_error(404)

            do_GET = do_HEAD = do_CONNECT = refuse

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    @property
    def env(self):
        """Points the client here, with no login. What is meant for another host is refused."""
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "HTTP_PROXY": self.url,
            "HTTPS_PROXY": self.url,
            "NO_PROXY": "127.0.0.1",
        }

    def _next(self, request, headers):
        if not (request.get("tools") or self._toolless):  # a side question, such as for a title
            return say("Done.")
        self.requests.append(request)
        self.headers.append({name.lower(): value for name, value in headers.items()})
        turn = self.script.pop(0) if self.script else self._then
        try:
            return turn(request) if callable(turn) else turn
        except BaseException as error:  # raised again in the test's thread
            self.errors.append(error)
            return say("The script failed.")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self.errors:
            raise self.errors[0]


def _events(model, turn):
    usage = {"input_tokens": 100, "output_tokens": 20}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": model, "content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": message}
    for index, given in enumerate(turn if isinstance(turn, list) else [turn]):
        block = dict(given)
        stop = block.pop("stop", "end_turn" if block["type"] == "text" else "tool_use")
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}
