"""Mends the numbers that a small model cuts short where it means to round them."""

import re
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

_DECIMAL = re.compile(r"(?<![\w.,])\d{1,30}\.\d{1,30}(?![.,]?\w)")
_NUMBER = re.compile(r"(?<![\w.])\d{1,28}(?:\.\d{1,30})?(?!\.?\w)")
_BOUND = re.compile(r"(than|over|above|least|exceeds|[>\u2265]=?) ?\$?$")
_EXACT = Context(prec=62)


def rounded_rightly(answer: str, given: str) -> str:
    """A figure stays if a given number rounds to it, or if it may be a bound, as a short one such as 0.05 often is."""
    if re.search(r"truncat|floor|round\w* down", given, re.IGNORECASE):
        return answer
    numbers = set(map(Decimal, _NUMBER.findall(f"{given} {given.replace(',', '')}")))
    numbers |= {number * 100 for number in numbers if number < 1}

    def mend(found: re.Match[str]) -> str:
        figure = Decimal(found[0])
        if len(figure.as_tuple().digits) < 3 or _BOUND.search(answer[max(0, found.start() - 10) : found.start()]):
            return found[0]
        near = [number for number in numbers if abs(number - figure) < 1]
        meant = {
            number.quantize(figure, ROUND_HALF_UP, _EXACT)
            for number in near
            if figure in (number.quantize(figure, way, _EXACT) for way in (ROUND_DOWN, ROUND_HALF_UP))
        }
        return f"{meant.pop():f}" if len(meant) == 1 else found[0]

    return _DECIMAL.sub(mend, answer)
