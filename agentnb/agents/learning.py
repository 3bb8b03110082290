"""Picks out of an answer the one sentence, if any, that is worth remembering."""

import re
import textwrap

from agentnb.store.memory import MemoryEntry, Shelf
from agentnb.store.words import query_words
from agentnb.tools.place import Place

TAG = "auto-captured"
_SIGNS = re.compile(
    r"\b(?:the (?:solution|fix|pattern|root cause|key|trick|lesson|takeaway|best approach) (?:is|was)|best practice"
    r"|key (?:insight|takeaway|finding)|remember (?:to|that)|recommendation|(?:i|we) recommend|rule of thumb"
    r"|lesson learned|we decided)",
    re.IGNORECASE,
)
_SMALL_TALK = re.compile(
    r"\b(?:let me know|feel free|happy to|hope (?:this|that)|thank|have a (?:nice|great|good)|you're welcome"
    r"|sorry|I (?:don't|do not|can't|cannot|am unable))",
    re.IGNORECASE,
)
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_BOLD = re.compile(r"(`[^`]*`)|(?<![^\s(])\*\*(\w[^*]*)\*\*(?![\w/*])")
_ABBREVIATIONS = "e.g i.e vs St Dr Mr Mrs Ms No Fig approx cf ca"
_NOT_ABBREVIATED = "".join(rf"(?<!\b{re.escape(word)}\.)" for word in _ABBREVIATIONS.split()) + r"(?<!\b[A-Z]\.)"
_BOUNDARY = re.compile(_NOT_ABBREVIATED + r"(?<=[.!?])\s+(?=[^a-z\s])|\n\s*\n|\n(?=\s*(?:[-*#|]|\d+\.))|(?<=:)\n")
_LEAST_WORDS, _MOST_CHARACTERS, _SAME = 4, 500, 0.8


def find_learning(answer: str) -> str | None:
    for piece in _BOUNDARY.split(_CODE.sub("\n\n", answer)):
        sentence = " ".join(
            re.sub(r"^\s*(?:[-*]|\d+\.)\s+", "", _BOLD.sub(lambda found: found[1] or found[2], piece)).split()
        )
        whole = not sentence.startswith(("#", "|")) and not sentence.endswith(("?", ":"))
        telling = len(sentence) <= _MOST_CHARACTERS and len(query_words(sentence)) >= _LEAST_WORDS
        if whole and telling and _SIGNS.search(sentence) and not _SMALL_TALK.search(sentence):
            return sentence
    return None


def capture(place: Place, shelf: Shelf, answer: str) -> tuple[MemoryEntry | None, bool]:
    """The learning in the answer, and whether it is new. One that is already held, in nearly these words, stays."""
    sentence = find_learning(answer)
    if sentence is None:
        return None, False
    words = query_words(sentence)
    for held in place.search(shelf, sentence, 3):
        others = query_words(held.content)
        shared = [word for word in words if word in others]
        # The same words in another order can say the opposite.
        is_alike = len(shared) >= _SAME * len({*words, *others}) and shared == [
            word for word in others if word in words
        ]
        if is_alike and _figures(held.content) == _figures(sentence):
            return (held if TAG in held.tags else None), False
    title = textwrap.shorten(sentence, 60, placeholder="...")
    return shelf.add(MemoryEntry(sentence, title, "learning", [TAG], "agent")), True


def _figures(text: str) -> list[str]:
    return re.findall(r"\d+|\bnot\b|\bnever\b", text.lower())
