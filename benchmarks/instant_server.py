"""A Chat Completions server that answers at once, or after a set delay, so that only the client's cost is measured."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager

CALLS = 10
ROW = {"label": "praise", "stars": 4}
USAGE = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}


def message_for(body):
    if "response_format" in body:
        return {"content": json.dumps(ROW)}
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    text = json.dumps(body["messages"])
    done = max(sum(message["role"] == "tool" for message in body["messages"]), text.count("Observation:\\nsum="))
    if "add" in names and done < CALLS:
        call = {"name": "add", "arguments": json.dumps({"a": done, "b": 1})}
    elif "final_answer" in names:
        call = {"name": "final_answer", "arguments": '{"answer": "Done."}'}
    else:
        return {"content": "Done."}
    return {"content": None, "tool_calls": [{"index": 0, "id": f"call_{done}", "type": "function", "function": call}]}


def response_for(body):
    message = {"role": "assistant", **message_for(body)}
    head = {"id": "1", "created": 1, "model": body["model"]}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return "application/json", json.dumps(head | {"object": "chat.completion", "choices": [choice], "usage": USAGE})
    events = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": USAGE},
    ]
    lines = [json.dumps(head | {"object": "chat.completion.chunk"} | event) for event in events]
    return "text/event-stream", "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"])


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.data = transport, b""

    def data_received(self, data):
        self.data += data
        head, found, rest = self.data.partition(b"\r\n\r\n")
        length = int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0)
        if not found or len(rest) < length:
            return
        self.data, is_chat = b"", b"/chat/completions " in head
        kind, text = response_for(json.loads(rest)) if is_chat else ("application/json", "{}")
        fields = (
            f"HTTP/1.1 {'200 OK' if is_chat else '404 Not Found'}\r\ncontent-type: {kind}\r\ncontent-length: "
            f"{len(text)}"
        )
        asyncio.get_running_loop().call_later(
            float(sys.argv[1]), self.transport.write, f"{fields}\r\n\r\n{text}".encode()
        )


@contextmanager
def instant_server(delay=0.0):
    """The address of one, in a process of its own."""
    with subprocess.Popen([sys.executable, __file__, str(delay)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{process.stdout.readline().strip()}/v1"
        finally:
            process.kill()


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
