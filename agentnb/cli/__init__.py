"""The `agentnb` command."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from agentnb import __version__
from agentnb.engine.errors import AgentnbError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("agentnb", description="An LLM agent inside a live Jupyter notebook.")
    parser.add_argument("--version", action="version", version=f"agentnb {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(action=action)
        return added

    command("doctor", "setup:doctor", "say what is installed, which model would answer, and whether the sandbox works")
    download = command("download", "setup:download", "fetch and prepare the embedded model")
    download.add_argument(
        "model", nargs="?", default="", help="a Hugging Face repository; by default, the default model"
    )
    chat = command("chat", "running:chat", "talk to the logic chain in a folder")
    chat.add_argument("folder", type=Path, help="it holds config.toml and templates/")
    chat.add_argument("--model", help="use this model in place of the folder's")
    cron = command("cron", "running:cron", "list scheduled jobs, or run them as they come due")
    cron.add_argument("what", choices=["list", "run"], nargs="?", default="list")
    cron.add_argument("--once", action="store_true", help="run what is due now, and exit")
    test = command("test", "tapes:test", "replay notebooks under nbval, comparing their outputs")
    test.add_argument("notebooks", nargs="+", type=Path)
    tape = command("tape", "tapes:tape", "list a tape, or prune it to what some notebooks use")
    tape.add_argument("what", choices=["list", "prune"])
    tape.add_argument("file", type=Path)
    tape.add_argument("notebooks", nargs="*", type=Path)
    for replaying in (test, tape):
        replaying.add_argument("--yes", action="store_true", help="let the code on the tape run")
    purge = command("purge", "stored:purge", "erase what is stored for a project or a folder")
    target = purge.add_mutually_exclusive_group(required=True)
    target.add_argument("--project", metavar="ID")
    target.add_argument("--folder", type=Path)
    purge.add_argument("--yes", action="store_true", help="do not ask")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["tape"] and words[1:2] and words[1] not in ("list", "prune", "-h", "--help"):
        words.insert(1, "list")
    options = vars(_parser().parse_args(words))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    module, function = options.pop("action").split(":")
    try:
        return getattr(import_module(f"agentnb.cli.{module}"), function)(**options) or 0
    except AgentnbError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
