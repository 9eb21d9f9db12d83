"""A loopback server in the place of a model, for Anthropic's and OpenAI's real SDKs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def anthropic_reply(number, call):
    block = {"type": "text", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": f"call_{number}", "name": call[0], "input": call[1]}
    return {
        "id": f"message_{number}",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [block],
        "stop_reason": "tool_use" if call else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def openai_reply(number, call):
    message = {"role": "assistant", "content": None if call else "Done."}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"id": f"call_{number}", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    return {"id": f"chat_{number}", "object": "chat.completion", "choices": [choice]}


class ScriptedModel(ThreadingHTTPServer):
    """Makes the `(tool, arguments)` calls in `script`, one a turn, and then stops."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def results(self):
        """The results of its tool calls, as the SDK sent them."""
        last = [request["messages"][-1] for request in self.requests[1:]]
        return [message if message["role"] == "tool" else message["content"][0] for message in last]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        model.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        reply = openai_reply if "chat/completions" in self.path else anthropic_reply
        call = model.script.pop(0) if model.script else None
        body = json.dumps(reply(len(model.requests), call)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
