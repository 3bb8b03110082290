"""A model server on loopback that follows a script, in each of the four wire protocols."""

import json
import random
import select
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Says:
    """A reply, to be written in whichever protocol asks. `calls` holds (name, arguments) pairs."""

    text: str | list = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    cut_off: bool = False
    usage: tuple = (20, 5, 0)
    pause: float = 0.0
    hang: bool = False

    @property
    def pieces(self):
        return self.text if isinstance(self.text, list) else [self.text[:3], self.text[3:]]


@dataclass
class Raw:
    """A response exactly as given. A list is sent as server-sent events."""

    body: object
    status: int = 200
    kind: str = "application/json"
    headers: dict = field(default_factory=dict)
    split_seed: int | None = None
    pause: float = 0.0
    hang: bool = False


def call(name, /, **arguments):
    return Says(calls=[(name, arguments)])


def python(code):
    return call("python", code=code)


def sse(*events):
    return [
        f"data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}\n\n" for event in events
    ]


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def stream(*events):
    return Raw(sse(*events), kind="text/event-stream")


def _chat(says, number):
    events = [delta(reasoning_content=says.reasoning)] * bool(says.reasoning)
    events += [delta(content=piece) for piece in says.pieces if piece]
    for at, (name, arguments) in enumerate(says.calls):
        text = json.dumps(arguments)
        start = {"index": at, "id": f"call_{number}_{at}", "function": {"name": name, "arguments": text[:4]}}
        events += [delta(tool_calls=[start]), delta(tool_calls=[{"index": at, "function": {"arguments": text[4:]}}])]
    read, written, cached = says.usage
    usage = {"prompt_tokens": read, "completion_tokens": written, "prompt_tokens_details": {"cached_tokens": cached}}
    finish = "length" if says.cut_off else "tool_calls" if says.calls else "stop"
    return sse(*events), sse(delta(finish), {"choices": [], "usage": usage}, "[DONE]")


def _responses(says, number):
    items = [{"type": "reasoning", "id": "rs", "summary": [{"text": says.reasoning}], "encrypted_content": "sealed"}]
    items = items * bool(says.reasoning)
    items += [{"type": "message", "content": [{"type": "output_text", "text": "".join(says.pieces)}]}] * bool(says.text)
    for at, (name, arguments) in enumerate(says.calls):
        items.append(
            {
                "type": "function_call",
                "call_id": f"call_{number}_{at}",
                "name": name,
                "arguments": json.dumps(arguments),
            }
        )
    read, written, cached = says.usage
    response = {"output": items, "incomplete_details": {"reason": "max_output_tokens"} if says.cut_off else None}
    response["usage"] = {
        "input_tokens": read,
        "output_tokens": written,
        "input_tokens_details": {"cached_tokens": cached},
    }
    events = [{"type": "response.output_text.delta", "delta": piece} for piece in says.pieces if piece]
    return sse(*events), sse(
        {"type": "response.incomplete" if says.cut_off else "response.completed", "response": response}
    )


def _anthropic(says, number):
    blocks = []
    if says.reasoning:
        deltas = [
            {"type": "thinking_delta", "thinking": says.reasoning},
            {"type": "signature_delta", "signature": "sealed"},
        ]
        blocks.append(({"type": "thinking", "thinking": ""}, deltas))
    if says.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in says.pieces]))
    for at, (name, arguments) in enumerate(says.calls):
        use = {"type": "tool_use", "id": f"call_{number}_{at}", "name": name, "input": {}}
        blocks.append((use, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]))
    read, written, cached = says.usage
    events = [
        {
            "type": "message_start",
            "message": {"usage": {"input_tokens": read - cached, "cache_read_input_tokens": cached}},
        }
    ]
    for at, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": at, "content_block": block})
        events += [{"type": "content_block_delta", "index": at, "delta": one} for one in deltas]
    reason = "max_tokens" if says.cut_off else "tool_use" if says.calls else "end_turn"
    end = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": written}}
    return sse(*events), sse(end, {"type": "message_stop"})


def _ollama(says, number):
    messages = [{"thinking": says.reasoning}] * bool(says.reasoning) + [{"content": piece} for piece in says.pieces]
    messages += [
        {"tool_calls": [{"function": {"name": name, "arguments": arguments}}]} for name, arguments in says.calls
    ]
    end = {"done": True, "done_reason": "length" if says.cut_off else "stop"}
    end |= {"prompt_eval_count": says.usage[0], "eval_count": says.usage[1]}
    return [json.dumps({"message": one, "done": False}, ensure_ascii=False) + "\n" for one in messages], [
        json.dumps(end) + "\n"
    ]


_PROTOCOLS = {"/chat/completions": _chat, "/responses": _responses, "/messages": _anthropic, "/api/chat": _ollama}


class Server(ThreadingHTTPServer):
    """`script` is a list of replies, or a function of the request's body. `pages` answers every other path."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.script, self.pages = [], {}
        self.requests, self.headers, self.paths = [], [], []
        self.lock, self.hanging, self.hung_up = threading.Lock(), threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def will(self, *replies):
        self.script = list(replies)
        return self

    def be_ollama(self, capabilities=("completion", "tools"), models=({"name": "tiny:latest", "size": 1},)):
        self.pages["/api/version"] = {"version": "0.24.0"}
        self.pages["/api/tags"] = {"models": list(models)}
        self.pages["/api/show"] = {"capabilities": list(capabilities), "model_info": {"llama.context_length": 8192}}

    def be_llama_cpp(self, window=8192, tools=True):
        self.pages["/props"] = {
            "default_generation_settings": {"n_ctx": window},
            "chat_template_caps": {"supports_tools": tools},
        }

    def text_sent(self):
        return json.dumps(self.requests, ensure_ascii=False)

    def last_said(self, request=-1):
        return self.requests[request]["messages"][-1]["content"]

    def handle_error(self, request, client_address):
        self.hung_up.set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        protocol = next((write for ending, write in _PROTOCOLS.items() if path.endswith(ending)), None)
        with server.lock:
            server.paths.append(self.path)
            server.headers.append({name.lower(): value for name, value in self.headers.items()})
            if protocol:
                server.requests.append(body)
                number, script = len(server.requests), server.script
                reply = script if callable(script) else script.pop(0) if script else Raw({"error": "script ended"}, 400)
        if not protocol:
            reply = server.pages.get(path, Raw({"error": "no such page"}, 404))
            reply = reply(self.path, body) if callable(reply) else reply
            return self._send(reply if isinstance(reply, Raw) else Raw(reply))
        reply = reply(body) if callable(reply) else reply
        reply = Says(reply) if isinstance(reply, str) else reply
        if isinstance(reply, Says):
            start, end = protocol(reply, number)
            kind = "application/x-ndjson" if protocol is _ollama else "text/event-stream"
            reply = Raw(start if reply.hang else start + end, kind=kind, pause=reply.pause, hang=reply.hang)
        return self._send(reply)

    do_POST = do_HEAD = do_GET

    def _send(self, raw):
        body = raw.body if isinstance(raw.body, list | str | bytes) else json.dumps(raw.body)
        parts = [
            part if isinstance(part, bytes) else part.encode() for part in (body if isinstance(body, list) else [body])
        ]
        if raw.split_seed is not None:
            data = b"".join(parts)
            cuts = sorted(random.Random(raw.split_seed).sample(range(len(data)), min(len(data), 200)))
            parts = [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]
        self.send_response(raw.status)
        for name, value in {"content-type": raw.kind, "transfer-encoding": "chunked", **raw.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        for part in filter(None, parts):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            if raw.pause:
                time.sleep(raw.pause)
        if raw.hang:
            self.server.hanging.set()
            if select.select([self.connection], [], [], 30)[0]:
                self.server.hung_up.set()
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")
