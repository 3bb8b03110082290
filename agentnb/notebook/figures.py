"""Finds the numbers in an answer that no tool printed and nobody supplied."""

import bisect
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"(?<![\w.])(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(\d+))?(?:[eE]([-+]?\d{1,3}))?")
_NOT_CLAIMS = re.compile(r"```.*?```|^\s*\d+[.)]\s|\b\d+(?:st|nd|rd|th)\b", re.DOTALL | re.MULTILINE)
_SCALES = (1, 100, 1e-3, 1e-6, 1e-9)


def _numbers(text: str) -> Iterable[tuple[str, float, float]]:
    """Each number as written, its value, and the size of its last digit."""
    for found in _NUMBER.finditer(text):
        yield found[0], float(found[0].replace(",", "")), float(f"1e{int(found[3] or 0) - len(found[2] or '')}")


def unbacked(answer: str, sources: Iterable[str]) -> list[str]:
    """A number is backed if a source's number, perhaps as a percentage or in thousands or millions, rounds to it."""
    claims = [claim for claim in _numbers(_NOT_CLAIMS.sub(" ", answer)) if claim[2] < 1 or claim[1] > 2]
    if not claims:
        return []
    known = sorted(
        {value for text in sources for form in {text, text.replace(",", " ")} for _, value, _ in _numbers(form)}
    )

    def is_backed(value: float, digit: float) -> bool:
        for scale in _SCALES:
            at = bisect.bisect_left(known, (value - digit * 0.501) / scale)
            if at < len(known) and known[at] * scale <= value + digit * 0.501 and (value or scale == 1):
                return True
        return False

    return list(dict.fromkeys(text for text, value, digit in claims if not is_backed(value, digit)))
