"""Prices of hosted models, from the table that the `prices` extra ships. Nothing is fetched."""

import importlib.util
from functools import cache

from agentnb.engine.model import Usage

_PROVIDER_IDS = {"gemini": "google", "mistralai": "mistral"}


@cache
def _installed() -> bool:
    return importlib.util.find_spec("genai_prices") is not None


def price(name: str, usage: Usage) -> float | None:
    """US dollars for `provider:model`, or None if the price is unknown."""
    if not _installed():
        return None
    import genai_prices

    provider, _, model = name.partition(":")
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens, output_tokens=usage.output_tokens, cache_read_tokens=usage.cached_tokens
    )
    try:
        total = genai_prices.calc_price(counts, model, provider_id=_PROVIDER_IDS.get(provider, provider)).total_price
    except (LookupError, ValueError):
        return None
    return float(total) or None
