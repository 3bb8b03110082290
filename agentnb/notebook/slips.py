"""Mends the slips that models often make in code, and explains the errors that they often misread."""

from agentnb.engine.messages import Json


def mend(code: str, namespace: Json) -> str:
    return code


def advice(error: BaseException, code: str, namespace: Json) -> str:
    return ""
