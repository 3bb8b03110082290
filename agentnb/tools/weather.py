"""The `get_current_weather` tool, on Open-Meteo."""

from typing import Literal

from agentnb.engine import scope
from agentnb.engine.errors import ToolError
from agentnb.engine.messages import Json
from agentnb.engine.settings import Settings
from agentnb.engine.tool import ToolDef
from agentnb.tools.function import function_tool
from agentnb.tools.services import call_service

_SKIES = {
    "clear": (0,),
    "mainly clear": (1,),
    "partly cloudy": (2,),
    "overcast": (3,),
    "fog": (45, 48),
    "drizzle": (51, 53, 55),
    "freezing drizzle": (56, 57),
    "rain": (61, 63, 65),
    "freezing rain": (66, 67),
    "snow": (71, 73, 75, 77),
    "showers": (80, 81, 82),
    "snow showers": (85, 86),
    "thunderstorm": (95,),
    "thunderstorm with hail": (96, 99),
}


def get_current_weather(location: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> str:
    """Get the weather right now in a town or city."""
    settings = scope.current().settings or Settings()
    place = _find(settings, location)
    url = (settings.variable("OPEN_METEO_URL") or "https://api.open-meteo.com").rstrip("/")
    query = {name: place[name] for name in ("latitude", "longitude")}
    query |= {"current": "temperature_2m,weather_code", "timezone": "auto", "temperature_unit": unit}
    forecast = call_service(settings, "Open-Meteo", f"{url}/v1/forecast", params=query)
    now, degrees = forecast["current"], forecast["current_units"]["temperature_2m"]
    sky = next((words for words, codes in _SKIES.items() if now["weather_code"] in codes), "unknown conditions")
    where = ", ".join(dict.fromkeys(filter(None, map(place.get, ("name", "admin1", "country")))))
    return f"{where} at {now['time']}: {now['temperature_2m']}{degrees}, {sky}. (Weather data by Open-Meteo.com)"


def _find(settings: Settings, location: str) -> Json:
    """The best known place of that name, or the one in the region or country that follows a comma."""
    url = (settings.variable("OPEN_METEO_URL") or "https://geocoding-api.open-meteo.com").rstrip("/")
    name, *regions = [part.strip() for part in location.split(",")]
    query = {"name": name, "count": 20, "language": "en"}
    places: list[Json] = call_service(settings, "Open-Meteo", f"{url}/v1/search", params=query).get("results", [])
    if not places:
        raise ToolError(f"No place is named {name!r}.")
    wanted = {region.casefold() for region in regions}
    fields = ("admin1", "country", "country_code")
    return max(places, key=lambda place: sum(str(place.get(field)).casefold() in wanted for field in fields))


def weather_tool() -> ToolDef:
    return function_tool(get_current_weather, reads_world=True)
