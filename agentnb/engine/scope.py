"""What a run inherits from its caller, and the bridge between the synchronous engine and asyncio."""

import asyncio
import builtins
import concurrent.futures
import contextvars
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


class Stop:
    """Lets another thread interrupt a run, even one that is blocked on a socket."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        self.wakers: set[Callable[[], object]] = set()

    def stop(self) -> None:
        self._stopped.set()
        for wake in list(self.wakers):
            wake()

    def check(self) -> None:
        if self._stopped.is_set():
            raise KeyboardInterrupt

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)
        self.check()

    def wait_for(self, future: "concurrent.futures.Future[T]") -> T:
        """The future's result. An interrupt cancels it."""
        self.wakers.add(future.cancel)
        try:
            self.check()
            return future.result()
        except concurrent.futures.CancelledError:
            raise KeyboardInterrupt from None
        finally:
            self.wakers.discard(future.cancel)
            future.cancel()


def _in_kernel() -> bool:
    return not inspect.isbuiltin(builtins.input)


def ask_at_prompt(question: str, detail: str = "") -> str | None:
    """Ask through input(). None means that there is nobody to ask, as in a server, a pipe or nbclient."""
    if not _in_kernel() and not (
        sys.stdin and sys.stdin.isatty() and threading.current_thread() is threading.main_thread()
    ):
        return None
    try:
        return input(f"{detail}\n{question} " if detail else f"{question} ")
    except (EOFError, NotImplementedError):
        return None


_has_printed = False


def print_progress(text: str) -> None:
    """Keep one line up to date for whoever is watching. An empty text wipes it."""
    global _has_printed
    if (text or _has_printed) and (_in_kernel() or (sys.stderr and sys.stderr.isatty())):
        _has_printed = bool(text)
        print(f"\r{text:<79}", end="" if text else "\r", file=sys.stderr, flush=True)


progress_area: Callable[[], AbstractContextManager[object]] = nullcontext
"""Entered around long work. A notebook puts here something that shows progress and leaves no output behind."""


@dataclass(frozen=True)
class Scope:
    stop: Stop = field(default_factory=Stop)
    loop: asyncio.AbstractEventLoop | None = None
    """The loop of an async caller, where its tools, callbacks and questions run."""
    ask: Callable[[str, str], str | None] = ask_at_prompt
    progress: Callable[[str], None] = print_progress
    tape: Any = None
    """The tape of the enclosing run, so that a pup used as a tool replays with it."""
    settings: Any = None
    """The settings of the enclosing run."""
    spent: list[Any] | None = None
    """Collects the usage of every new reply, those of nested runs too."""


_OUTERMOST = Scope()
_scope = contextvars.ContextVar("agentnb_scope", default=_OUTERMOST)
current = _scope.get


@contextmanager
def within(**changes: Any) -> Iterator[None]:
    token = _scope.set(replace(current(), **changes))
    try:
        yield
    finally:
        _scope.reset(token)


def spawn(work: Callable[[], T], **changes: Any) -> "concurrent.futures.Future[T]":
    """Run on a thread of its own, in this scope. A bounded pool would deadlock on runs that start runs."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def main() -> None:
        try:
            with within(**changes):
                future.set_result(work())
        except KeyboardInterrupt:
            future.set_exception(concurrent.futures.CancelledError())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(main,), daemon=True, name="agentnb").start()
    return future


async def off_loop(work: Callable[[], T]) -> T:
    """Await synchronous engine code. Cancelling closes its socket and gives its open calls a result."""
    stop = Stop()
    future = asyncio.wrap_future(spawn(work, stop=stop, loop=asyncio.get_running_loop()))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        stop.stop()
        # A synchronous tool cannot be interrupted, so the wait for the run to wind up is short.
        await asyncio.wait([future], timeout=1)
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        raise


@cache
def private_loop(_process: int) -> asyncio.AbstractEventLoop:
    """The loop that runs async tools for synchronous callers. A forked process needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="agentnb-loop").start()
    return loop


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def resolve(value: Any) -> Any:
    """The value, awaited first if it is awaitable."""
    if not inspect.isawaitable(value):
        return value

    async def main() -> Any:
        try:
            return await value
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if (task and task.cancelling()) or isinstance(error.__cause__, KeyboardInterrupt):
                raise
            raise RuntimeError("It awaited a task that was cancelled.") from error

    scope = current()
    loop = scope.loop or private_loop(os.getpid())
    if loop is _running_loop():
        # A coroutine has made a synchronous call, so its own loop cannot serve until that returns.
        return spawn(lambda: _on_new_loop(main())).result()
    return scope.stop.wait_for(asyncio.run_coroutine_threadsafe(main(), loop))


def _on_new_loop(coroutine: Any) -> Any:
    with asyncio.Runner() as runner, within(loop=runner.get_loop()):
        return runner.run(coroutine, context=contextvars.copy_context())


def call_back(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the user's function, sync or async, where the user's own code runs."""
    loop = current().loop
    if loop is None or loop is _running_loop():
        return resolve(function(*arguments))

    async def main() -> Any:
        try:
            value = function(*arguments)
        except KeyboardInterrupt as interrupt:
            # Left alone, this would end the caller's loop, which in a notebook is the kernel's.
            raise asyncio.CancelledError from interrupt
        return await value if inspect.isawaitable(value) else value

    return resolve(main())
