"""The web, weather, clock, notes, memory, key-file and skill tools. Every service is a loopback server."""

import json
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import ddgs
import pytest

from agentnb import Pup, ScriptedModel, SetupError, Skill, SmartAgent, ToolCall, ToolRegistry, configure
from tests.support.helpers import KEY
from tests.support.server import Raw
from tests.support.using import use


def query(server, at=-1):
    return {name: values[0] for name, values in parse_qs(urlsplit(server.paths[at]).query).items()}


@pytest.fixture
def pup():
    registry = ToolRegistry()
    registry.discover_tools()
    return Pup("Help.", tools=registry.get_tools())


def test_web_search_through_searxng(server, monkeypatch):
    monkeypatch.setenv("SEARXNG_URL", server.root)
    server.pages["/search"] = {
        "results": [{"title": f"Page {n}", "url": f"https://example.org/{n}", "content": "text"} for n in range(9)]
    }
    result = use(SmartAgent(), "web_search", user_input="a&format=html #?").result
    assert query(server) == {"q": "a&format=html #?", "format": "json"} and result.count("example.org") == 5
    server.pages["/search"] = Raw("", 403)
    assert "search.formats" in use(SmartAgent(), "web_search", user_input="a").result


def test_web_search_through_tavily(server, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    monkeypatch.setenv("TAVILY_BASE_URL", server.root)
    server.pages["/search"] = lambda _, body: {
        "results": [{"title": body["query"], "url": "u", "content": str(body["max_results"])}]
    }
    assert use(SmartAgent(), "web_search", user_input="tides", search_type="deep").result == "tides\nu\n20"
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


def test_web_search_through_ddgs(monkeypatch):
    def text(self, words, max_results):
        if words == "nothing":
            raise ddgs.exceptions.DDGSException("No results found.")
        return [{"title": words, "href": "u", "body": "b"}]

    monkeypatch.setattr(type(ddgs.DDGS()), "text", text)
    assert [use(SmartAgent(), "web_search", user_input=words).result for words in ("tides", "nothing")] == [
        "tides\nu\nb",
        "Nothing was found.",
    ]
    configure(local_only=True)
    assert "AGENTNB_LOCAL_ONLY" in use(SmartAgent(), "web_search", user_input="tides").result


def test_images_are_embedded_but_not_fetched_from_other_local_addresses(server, servers, monkeypatch):
    other = servers()
    monkeypatch.setenv("SEARXNG_URL", server.root)
    sources = [f"{server.root}/a.png", f"{server.root}/a.svg", f"{other.root}/a.png"]
    server.pages["/search"] = {"results": [{"title": "Cat", "img_src": source} for source in sources]}
    server.pages |= {"/a.png": Raw(b"pixels", kind="image/png"), "/a.svg": Raw("<svg/>", kind="image/svg+xml")}
    agent = SmartAgent()
    use(agent, "image_search", query="cat")
    assert [image.url for image in agent.last_run.transcript[2].images] == [
        "data:image/png;base64,cGl4ZWxz"
    ] and other.paths == []


def test_the_weather_is_for_the_place_that_is_meant(server, pup, monkeypatch):
    monkeypatch.setenv("OPEN_METEO_URL", server.root)
    places = [
        {"name": "Paris", "country": "France", "latitude": 48, "longitude": 2},
        {"name": "Paris", "admin1": "Texas", "latitude": 33, "longitude": -95},
    ]
    now = {"time": "2027-01-02T10:00", "temperature_2m": 41, "weather_code": 63}
    server.pages = {
        "/v1/search": {"results": places},
        "/v1/forecast": {"current": now, "current_units": {"temperature_2m": "F"}},
    }
    result = use(pup, "get_current_weather", location="Paris, texas", unit="fahrenheit").result
    assert result.startswith("Paris, Texas") and "41F, rain" in result and "Open-Meteo" in result
    assert (query(server)["latitude"], query(server)["temperature_unit"]) == ("33", "fahrenheit")
    server.pages["/v1/search"] = {}
    assert use(pup, "get_current_weather", location="Atlantis").result == "No place is named 'Atlantis'."


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            {
                "operation": "format",
                "value": "2027-01-02T12:00Z",
                "timezone": "Asia/Tokyo",
                "format_string": "%A %H:%M",
            },
            "Saturday 21:00",
        ),
        (
            {"operation": "parse", "value": "01/02/2027", "format_string": "%d/%m/%Y", "timezone": "UTC"},
            "2027-02-01T00:00:00+00:00",
        ),
        ({"operation": "parse", "value": "01/02/2027"}, "give its format_string"),
        (
            {"operation": "diff", "value": "2027-03-27 12:00", "other": "2027-03-28 12:00", "timezone": "Europe/Paris"},
            "23.00 hours",
        ),
        ({"timezone": "Mars/Olympus"}, "no time zone"),
    ],
)
def test_datetime(arguments, expected):
    assert expected in use(SmartAgent(), "datetime", **arguments).result


def test_get_datetime(pup):
    before = datetime.now(UTC).date().isoformat()
    assert (
        before <= use(pup, "get_datetime", format="date", timezone="UTC").result <= datetime.now(UTC).date().isoformat()
    )


def test_notes_outlast_the_agent():
    note_id = (
        use(SmartAgent(), "notes", action="add", title="Shopping", content="Buy oranges").result.split()[-1].strip(".")
    )
    for arguments in (
        {"action": "list"},
        {"action": "search", "query": "orange"},
        {"action": "get", "note_id": note_id},
    ):
        assert use(SmartAgent(), "notes", **arguments).result == f"[{note_id}] Shopping: Buy oranges"
    use(SmartAgent(), "notes", action="delete", note_id=note_id)
    assert use(SmartAgent(), "notes", action="get", note_id=note_id).status == "error"


def test_the_memory_tool_stays_in_its_project():
    agent = SmartAgent()
    for name in ("a", "b"):
        agent.switch_to_project(agent.create_project(name).project_id)
        use(agent, "memory", action="store", content=f"The code is {name * 5}")
    for arguments in ({"action": "search", "query": "code"}, {"action": "list"}, {"action": "export"}):
        result = use(agent, "memory", **arguments).result
        assert "bbbbb" in result and "aaaaa" not in str(agent.model.requests)
    assert use(agent, "memory", action="set_project", project_id="a").status == "error"


@pytest.mark.parametrize("in_file", [True, False])
def test_a_pups_memory_keeps_values_under_keys(pup, folder, in_file):
    configure(memory_file="memory.json" if in_file else None)
    for key, value in (("pet", "cat"), ("pet", "dog"), ("town", "Hull")):
        use(pup, "memory", action="remember", key=key, value=value)
    use(pup, "memory", action="forget", key="town")
    assert [use(pup, "memory", action=action, key="pet").result for action in ("recall", "list")] == ["dog", "pet"]
    assert not in_file or json.loads((folder / "memory.json").read_text()) == {"pet": "dog"}


def test_a_damaged_memory_file_is_not_overwritten(pup, folder, monkeypatch):
    monkeypatch.setenv("MEMORY_FILE", "memory.json")
    (folder / "memory.json").write_text("{broken")
    assert use(pup, "memory", action="remember", key="a", value="b").status == "error"
    assert (folder / "memory.json").read_text() == "{broken"


def test_translate_uses_the_callers_model(pup):
    pup.model = ScriptedModel(
        [ToolCall("translate", {"text": "Hello", "target_language": "French"}), "Bonjour", "Done."]
    )
    pup.run_sync("Go")
    assert pup.last_run.steps[1].result == "Bonjour" and "into French" in pup.model.requests[1].system


def test_key_files_are_read_on_demand_and_only_those(folder, tmp_path):
    (folder / "src").mkdir()
    for file in (folder / "src/a.py", folder / "src/.env", folder / "other.txt", tmp_path / "outside.txt"):
        file.write_text("contents")
    (folder / "src/link").symlink_to(tmp_path / "outside.txt")
    agent = SmartAgent(workspace_root=folder)
    agent.switch_to_project(agent.create_project("p", key_files=["src/", "../outside.txt"]).project_id)
    assert "src/" in agent.system_prompt and "contents" not in agent.system_prompt
    assert [use(agent, "read_key_file", path=path).result for path in ("src", "src/a.py")] == ["a.py\nlink", "contents"]
    for path in ("other.txt", "src/.env", "src/link", "../outside.txt", "src/../other.txt"):
        assert use(agent, "read_key_file", path=path).status == "error"


def test_a_skills_body_is_loaded_on_demand_and_nothing_is_run(folder):
    skill = folder / ".agents/skills/charts"
    (skill / "scripts").mkdir(parents=True)
    (skill / "SKILL.md").write_bytes(
        "\ufeff---\r\nName: charts\r\ndescription: Use when: drawing\r\n---\r\nLabel the axes.\r\n".encode()
    )
    (skill / "scripts/draw.py").write_text("open('ran', 'w')")
    agent = SmartAgent(skills=["charts", Skill("tone", "For prose", "Be plain.")])
    assert "charts: Use when: drawing" in agent.system_prompt and "axes" not in agent.system_prompt
    assert [use(agent, "load_skill", name=name).result for name in ("charts", "tone")] == [
        "Label the axes.",
        "Be plain.",
    ]
    assert (
        "open(" in use(agent, "load_skill", name="charts", file="scripts/draw.py").result
        and not (folder / "ran").exists()
    )
    assert use(agent, "load_skill", name="charts", file="../../..").status == "error"
    with pytest.raises(SetupError, match="which has: charts"):
        agent.load_skill("maps")
