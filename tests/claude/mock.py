"""A scripted loopback server that streams the Messages API, for the real Claude Code client.

A script is a list of the model's turns: `bash(...)`, `call(...)` or `say(...)`, or a function from
the request to one of those. A function runs while the client waits, so it can play the user's hand.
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


def text_of(value):
    """All the text in a request, a message or a block."""
    if isinstance(value, dict):
        return text_of([value[k] for k in ("system", "messages", "content", "text") if k in value])
    return value if isinstance(value, str) else "\n".join(map(text_of, value))


class Mock:
    """`requests` has the conversation's bodies, in order, and `strays` names the rest."""

    def __init__(self, script=()):
        self.script = list(script)
        self.requests, self.strays, self.errors = [], [], []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                if self.path.split("?")[0] != "/v1/messages" or not request.get("stream"):
                    return self.refuse()
                data = "".join(
                    f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
                    for event in _events(request["model"], mock._next(request))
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

    def _next(self, request):
        if not request.get("tools"):  # a side question, such as a title for the session
            return say("Done.")
        self.requests.append(request)
        turn = self.script.pop(0) if self.script else say("Done.")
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


def _events(model, block):
    if block["type"] == "text":
        empty, delta, stop = {"text": ""}, {"type": "text_delta", "text": block["text"]}, "end_turn"
    else:
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        empty, stop = {"input": {}}, "tool_use"
    usage = {"input_tokens": 100, "output_tokens": 20}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": model, "content": [], "stop_reason": None, "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
