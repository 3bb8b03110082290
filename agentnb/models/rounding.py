"""Mends the figures that a small model cuts short, or rounds to fewer places than the prompt asks for."""

import re
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

_DECIMAL = re.compile(r"(?<![\w.,])\d{1,30}\.\d{1,30}(?![.,]?\w)")
_NUMBER = re.compile(r"(?<![\w.])\d{1,28}(?:\.\d{1,30})?(?!\.?\w)")
_LABELLED = re.compile(rf"(?:([^\W\d][\w -]{{0,60}})[:=] ?)?-?({_DECIMAL.pattern})")
_BOUND = re.compile(r"(than|over|above|below|under|least|exceeds|[<>\u2264\u2265]=?) ?\$?$")
_COUNTS = ("zero", "one", "two", "three", "four", "five", "six")
_PLACES = re.compile(rf"\b(\d|{'|'.join(_COUNTS)})[ -]decimal", re.IGNORECASE)
_EXACT = Context(prec=62)


def rounded_rightly(answer: str, given: str) -> str:
    """A figure stays if a given number rounds to it, or if it may be a bound, as a short one such as 0.05 often is."""
    if re.search(r"truncat|floor|round\w* down", given, re.IGNORECASE):
        return answer
    numbers = set(map(Decimal, _NUMBER.findall(f"{given} {given.replace(',', '')}")))
    numbers |= {number * 100 for number in numbers if number < 1}

    def mend(found: re.Match[str]) -> str:
        figure = Decimal(found[0])
        if _may_be_bound(found, digits=3):
            return found[0]
        near = [number for number in numbers if abs(number - figure) < 1]
        meant = {
            number.quantize(figure, ROUND_HALF_UP, _EXACT)
            for number in near
            if figure in (number.quantize(figure, way, _EXACT) for way in (ROUND_DOWN, ROUND_HALF_UP))
        }
        return f"{meant.pop():f}" if len(meant) == 1 else found[0]

    return _DECIMAL.sub(mend, answer)


def with_places_asked(answer: str, prompt: str, printed: str) -> str:
    """Give back to a figure the digits that were printed and asked for. None is ever taken away."""
    if not (wishes := _wishes(prompt)):
        return answer
    numbers, quoted = [(label, Decimal(text)) for label, text in _LABELLED.findall(printed)], _DECIMAL.findall(prompt)

    def mend(found: re.Match[str]) -> str:
        figure = Decimal(found[0])
        sources = [one for one in numbers if one[1].quantize(figure, ROUND_HALF_UP, _EXACT) == figure]
        if len({number for _, number in sources}) != 1 or found[0] in quoted or _may_be_bound(found, digits=2):
            return found[0]
        label, number = sources[0]
        named = {places for words, places in wishes if label and _words(label) <= words}
        asked = named or {places for _, places in wishes}
        if len(asked) != 1 or not _places(figure) < (places := min(*asked, _places(number))):
            return found[0]
        return f"{number.quantize(Decimal(10) ** -places, ROUND_HALF_UP, _EXACT):f}"

    return _DECIMAL.sub(mend, answer)


def _wishes(prompt: str) -> list[tuple[set[str], int]]:
    """Each number of places that is asked for, with the words that lead up to it in its sentence."""
    parts = _PLACES.split(prompt.lower())
    return [
        (_words(re.split(r"[.;?]\s|\n", before)[-1]), int(count) if count.isdigit() else _COUNTS.index(count))
        for before, count in zip(parts[::2], parts[1::2], strict=False)
    ]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def _places(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def _may_be_bound(found: re.Match[str], digits: int) -> bool:
    before = found.string[max(0, found.start() - 10) : found.start()]
    return len(Decimal(found[0]).as_tuple().digits) < digits or bool(_BOUND.search(before))
