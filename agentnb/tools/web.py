"""The `web_search` and `image_search` tools: SearXNG or Tavily where configured, and otherwise ddgs."""

import ipaddress
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from agentnb.engine.errors import ToolError, require
from agentnb.engine.messages import IMAGE_TYPES, Image, clip
from agentnb.engine.settings import Settings
from agentnb.engine.tool import ToolDef, ToolResult
from agentnb.tools.function import function_tool
from agentnb.tools.place import Place
from agentnb.tools.services import TIMEOUT, call_service

MAX_IMAGES, MAX_THUMBNAIL_BYTES = 8, 1_000_000
_COUNTS = {"quick": 5, "detailed": 10, "deep": 20}


class _Hit(NamedTuple):
    title: str
    url: str
    extra: str
    """A page's snippet, or an image's thumbnail."""


def _search(settings: Settings, query: str, count: int, images: bool) -> list[_Hit]:
    if url := settings.variable("SEARXNG_URL"):
        params = {"q": query, "format": "json"} | ({"categories": "images"} if images else {})
        advice = {403: "Add json to search.formats in its settings."}
        found = call_service(settings, "SearXNG", f"{url.rstrip('/')}/search", advice, params=params)["results"]
        link, extra = ("img_src", "thumbnail_src") if images else ("url", "content")
    elif key := settings.variable("TAVILY_API_KEY"):
        # The address must come from the same place as the key, or a .env file could redirect it.
        layer = 2 if settings.variable_at(2, "TAVILY_API_KEY") else Settings.DOTENV
        url = settings.variable_at(2, "TAVILY_BASE_URL") or settings.variable_at(layer, "TAVILY_BASE_URL")
        body = {"query": query, "max_results": count, "include_images": images}
        answer = call_service(
            settings,
            "Tavily",
            f"{(url or 'https://api.tavily.com').rstrip('/')}/search",
            {401: "Check TAVILY_API_KEY."},
            json=body,
            headers={"authorization": f"Bearer {key}"},
        )
        found = [
            item if isinstance(item, dict) else {"url": item} for item in answer["images" if images else "results"]
        ]
        link, extra = "url", "content"
    else:
        found = _ddgs(settings, query, count, images)
        link, extra = ("image", "thumbnail") if images else ("href", "body")
    hits = [_Hit(item.get("title") or "", item[link], item.get(extra) or "") for item in found if item.get(link)]
    return hits[:count]


def _ddgs(settings: Settings, query: str, count: int, images: bool) -> list[dict[str, str]]:
    settings.refuse_if_local_only("A web search")
    client = require("ddgs", "web").DDGS(timeout=TIMEOUT)
    try:
        found: list[dict[str, str]] = (client.images if images else client.text)(query, max_results=count)
    except require("ddgs.exceptions", "web").DDGSException as error:
        if "no results" in str(error).lower():
            return []
        raise ToolError(f"The search failed: {error}") from None
    return found


def _thumbnail(settings: Settings, url: str) -> Image | None:
    """Images are embedded, so that opening the notebook fetches nothing. A result may not point into this network."""
    import httpx

    services = {urlsplit(settings.variable(name) or "").netloc for name in ("SEARXNG_URL", "TAVILY_BASE_URL")}
    with suppress(httpx.HTTPError, httpx.InvalidURL, OSError, ValueError):
        target = urlsplit(url)
        if target.netloc not in services - {""}:
            if settings.get("local_only"):
                return None
            addresses = socket.getaddrinfo(target.hostname, None)
            if not all(ipaddress.ip_address(address[4][0]).is_global for address in addresses):
                return None
        with httpx.stream("GET", url, timeout=5) as response:
            kind, data = response.headers.get("content-type", "").partition(";")[0], b""
            for chunk in response.iter_bytes() if response.is_success and kind in IMAGE_TYPES else ():
                if len(data := data + chunk) > MAX_THUMBNAIL_BYTES:
                    return None
            return Image.from_bytes(data, kind) if data else None
    return None


def web_search_tool(place: Place) -> ToolDef:
    def web_search(user_input: str, search_type: Literal["quick", "detailed", "deep"] = "quick") -> str:
        """Search the web for the query in user_input. Gives titles, addresses and snippets."""
        hits = _search(place.settings, user_input, _COUNTS[search_type], images=False)
        return "\n\n".join(f"{hit.title}\n{hit.url}\n{clip(hit.extra, 600)}" for hit in hits) or "Nothing was found."

    return function_tool(web_search, reads_world=True)


def image_search_tool(place: Place) -> ToolDef:
    def image_search(query: str, num_images: int = 3) -> ToolResult:
        """Search the web for images, and show them to the user."""
        hits = _search(place.settings, query, max(1, min(num_images, MAX_IMAGES)), images=True)
        with ThreadPoolExecutor(MAX_IMAGES) as pool:
            images = pool.map(lambda hit: _thumbnail(place.settings, hit.extra or hit.url), hits)
        text = "\n".join(f"{hit.title} {hit.url}".strip() for hit in hits) or "Nothing was found."
        return ToolResult(text, images=tuple(filter(None, images)))

    return function_tool(image_search, reads_world=True)
