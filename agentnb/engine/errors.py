"""The failures that users see. Each message names the cause and the fix."""

import importlib
from types import ModuleType

from agentnb.engine.secrets import redact


class AgentnbError(Exception):
    """The base of every failure that agentnb raises on purpose."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redact(message))

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a stack that would only bury the message.
        return [f"{type(self).__name__}: {self}"]


class SetupError(AgentnbError, ValueError):
    """A setting, name, file or package is wrong or missing."""


class StoreError(AgentnbError):
    """Stored data is damaged, too new, or out of reach. It is left as it is."""


class ApprovalNeeded(AgentnbError):
    """Something needs a yes, and none was given."""


class TapeMiss(AgentnbError):
    """In replay mode, the tape has no reply for a request."""


class ModelError(AgentnbError):
    """The model or its server failed."""

    def __init__(
        self, message: str = "", *, status: int | None = None, temporary: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.temporary = temporary
        self.retry_after = retry_after


class ModelUnavailable(ModelError):
    """No request can succeed: there is no server, no such model, a bad key or no credit."""


class ContextOverflow(ModelError):
    """The request is longer than the model's window."""

    window: int | None = None


class ToolsRefused(ModelError):
    """The server takes no tools for this model."""


class CallRejected(ModelError):
    """The server could not accept the tool call that the model wrote."""


class InvalidAnswer(ModelError):
    """The answer is not of the form that was asked for."""

    def __init__(self, message: str = "", *, is_json: bool = True, reply: str = "") -> None:
        super().__init__(message)
        self.is_json = is_json
        self.reply = reply


class GuardTripped(AgentnbError):
    """A guard stopped the run. `guard_name` is MaxTurns, Budget or Repetition."""

    def __init__(self, guard_name: str, reason: str = "") -> None:
        super().__init__(f"{guard_name}: {reason}" if reason else guard_name)
        self.guard_name = guard_name
        self.reason = reason


class ToolError(Exception):
    """Raised by a tool to give the model this message, as it is, for a result."""


def install_hint(extra: str) -> str:
    """How to get an extra. The name agentnb on the public index is another project's, so this goes by path."""
    return f'In the agentnb folder, run: pip install ".[{extra}]"'


def require(module: str, extra: str) -> ModuleType:
    """Import a module that an extra provides."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(f"This needs the `{extra}` extra ({error}). {install_hint(extra)}") from None
