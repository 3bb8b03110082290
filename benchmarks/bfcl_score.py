"""Scores tool calls against a BFCL case, by the rules of the Berkeley Function Calling Leaderboard."""

import itertools
import re


def _plain(text):
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')


def _equal(given, accepted):
    if isinstance(accepted, dict):
        return isinstance(given, dict) and _fits(given, accepted)
    if isinstance(accepted, list):
        return isinstance(given, list) and len(given) == len(accepted) and all(map(_equal, given, accepted))
    if isinstance(accepted, str):
        return isinstance(given, str) and _plain(given) == _plain(accepted)
    return isinstance(given, bool) == isinstance(accepted, bool) and given == accepted


def _fits(given, accepted):
    chosen = all(any(_equal(value, one) for one in accepted.get(key, [])) for key, value in given.items())
    return chosen and all("" in values for key, values in accepted.items() if key not in given)


def _matches(call, answer, functions):
    name, arguments = call
    [(wanted, accepted)] = answer.items()
    if name != wanted.replace(".", "_"):
        return False
    schema = next(function["parameters"] for function in functions if function["name"] == wanted)
    fields = schema["properties"]
    return (
        set(schema.get("required", [])) <= set(arguments) <= set(fields)
        and not any(fields[key].get("type") == "integer" and isinstance(v, float) for key, v in arguments.items())
        and _fits(arguments, accepted)
    )


def is_right(case, calls):
    """`calls` holds a (name, arguments) pair for each call of the model's first reply."""
    return len(calls) == len(case["answers"]) and any(
        all(_matches(call, answer, case["functions"]) for call, answer in zip(order, case["answers"], strict=True))
        for order in itertools.permutations(calls)
    )
