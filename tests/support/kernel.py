"""Drives a real kernel as a front end does: cell ids, stdin, display updates and interrupts."""

import json
import os
import queue
import sys
import time
from dataclasses import dataclass, field

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec


@dataclass
class Cell:
    outputs: list = field(default_factory=list)
    """As they would be saved, with updates and clearing applied."""
    messages: list = field(default_factory=list)
    questions: list = field(default_factory=list)
    """What the cell showed at each input request, and the prompt."""
    reply: dict = field(default_factory=dict)

    @property
    def ok(self):
        return self.reply["status"] == "ok"

    def of_kind(self, kind):
        return "\n".join(filter(None, (output.get("data", {}).get(kind) for output in self.outputs)))

    @property
    def html(self):
        return self.of_kind("text/html")

    @property
    def text(self):
        parts = [
            out.get("text") or "\n".join(out.get("traceback", ())) or out["data"].get("text/plain")
            for out in self.outputs
        ]
        return "\n".join(part.rstrip("\n") for part in parts if part)

    @property
    def inserted(self):
        return [item["text"] for item in self.reply.get("payload", ()) if item["source"] == "set_next_input"]


class Kernel:
    def __init__(self, folder, python=sys.executable, **environment):
        self.manager = KernelManager()
        self.manager._kernel_spec = KernelSpec(argv=[python, "-m", "ipykernel_launcher", "-f", "{connection_file}"])
        self.manager.start_kernel(cwd=str(folder), env=os.environ | environment)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def close(self):
        if self.manager.has_kernel:
            self.client.stop_channels()
            self.manager.shutdown_kernel(now=True)

    def send(self, code, cell_id=None, stdin=True, deleted=()):
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": stdin, "stop_on_error": True}
        metadata = ({"cellId": cell_id} if cell_id else {}) | {"deletedCells": list(deleted)}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def run(self, code, answers=None, cell_id=None, deleted=(), interrupt_when=None, timeout=120):
        """Without `answers` there is no stdin, as under nbclient."""
        return self.collect(self.send(code, cell_id, answers is not None, deleted), answers, interrupt_when, timeout)

    def collect(self, request, answers=None, interrupt_when=None, timeout=120):
        cell, answers, deadline = Cell(), list(answers or ()), time.monotonic() + timeout
        while True:
            assert time.monotonic() < deadline, f"the cell did not finish: {cell.text}"
            if interrupt_when and interrupt_when(cell):
                self.manager.interrupt_kernel()
                interrupt_when = None
            try:
                message = self.client.get_iopub_msg(timeout=0.05)
            except queue.Empty:
                if self.client.stdin_channel.msg_ready():
                    prompt = self.client.get_stdin_msg()["content"]["prompt"]
                    cell.questions.append(f"{cell.text}\n{prompt}")
                    assert answers, f"unexpected question: {cell.questions[-1]}"
                    cell.outputs.append({"text": prompt + answers[0]})
                    self.client.input(answers.pop(0))
                continue
            if message["parent_header"].get("msg_id") == request and _apply(cell, message):
                break
        while (reply := self.client.get_shell_msg(timeout=30))["parent_header"]["msg_id"] != request:
            pass
        cell.reply = reply["content"]
        return cell

    def must(self, code, **options):
        cell = self.run(code, **options)
        assert cell.ok, cell.text
        return cell

    def value(self, expression):
        return json.loads(self.must(f"print(__import__('json').dumps({expression}, default=str))").text)


def _apply(cell, message):
    kind, content = message["msg_type"], message["content"]
    cell.messages.append(message)
    if kind in ("stream", "display_data", "execute_result", "error"):
        cell.outputs.append(dict(content))
    elif kind == "clear_output":
        cell.outputs.clear()
    elif kind == "update_display_data":
        for output in cell.outputs:
            if output.get("transient") == content["transient"]:
                output["data"] = content["data"]
    return kind == "status" and content["execution_state"] == "idle"
