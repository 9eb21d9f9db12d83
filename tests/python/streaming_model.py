"""A server in the place of a model, for the real coding agents.

It streams replies in the four forms that they ask for: Anthropic's messages, OpenAI's responses and
chat completions, and Gemini's. A request that offers no tools, as for a title, gets a word.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = "Done."
PARENTS_PROMPT, TASK = "Have a look.", "Look around."


def anthropic(call):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{next(NUMBERS)}", "type": "message", "role": "assistant", "content": []}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    if call:
        block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "model": "scripted", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(call):
    content = [{"type": "output_text", "text": DONE}]
    item = {"type": "message", "role": "assistant", "content": content}
    if call:
        item = {"type": "function_call", "call_id": call["id"], "name": call["name"]}
        item |= {"namespace": call["namespace"], "arguments": json.dumps(call["arguments"])}
    response = {"id": f"resp_{next(NUMBERS)}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def chat(call):
    delta = {"role": "assistant", "content": DONE}
    if call:
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        calls = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
        delta = {"role": "assistant", "tool_calls": calls}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
    return [{"id": "chat", "object": "chat.completion.chunk", "choices": [choice]}]


def gemini(call):
    part = {"text": DONE}
    if call:
        part = {"functionCall": {"name": call["name"], "args": call["arguments"]}}
    return [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    ]


FORMS = {
    "/messages": anthropic,
    "/responses": responses,
    "/chat/completions": chat,
    ":streamGenerateContent": gemini,
}
NUMBERS = iter(range(1, 10**9))


def offered(tools, namespace=None):
    """Yields the namespace and name of each tool that a request lets the model call at once."""
    for tool in tools:
        if inner := tool.get("tools") or tool.get("functionDeclarations"):
            yield from offered(inner, tool.get("name"))
        elif not tool.get("defer_loading"):
            yield namespace, tool.get("function", tool).get("name", "")


class StreamingModel(ThreadingHTTPServer):
    """Takes one step of `script` for each request, and then stops.

    A step is `(tool, arguments)`, or `None` to end a turn. A tool goes by the end of its name.
    The arguments may be a function of the request's text.
    """

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.script, self.requests, self.missing = [], [], []
        self.subagent_script, self.subagent_requests = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def next_call(self, request):
        lists = [request, *(it for it in request.get("input", []) if isinstance(it, dict))]
        tools = [tool for it in lists for tool in offered(it.get("tools") or [])]
        if not tools:
            return None
        text = json.dumps(request, ensure_ascii=False)
        script, requests = self.script, self.requests
        # A subagent may run beside its parent. It alone has the task without the parent's prompt.
        if TASK in text and PARENTS_PROMPT not in text:
            script, requests = self.subagent_script, self.subagent_requests
        requests.append(text)
        if not (step := script.pop(0) if script else None):
            return None
        ending, arguments = step
        for namespace, name in tools:
            if name.endswith(ending):
                arguments = arguments(text) if callable(arguments) else arguments
                call = {"id": f"call_{next(NUMBERS)}", "namespace": namespace, "name": name}
                return {**call, "arguments": arguments}
        self.missing.append(ending)
        return None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        forms = [form for ending, form in FORMS.items() if path.endswith(ending)]
        if not forms:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in forms[0](self.server.next_call(request)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
