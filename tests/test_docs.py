"""The Python in the README and the manual runs, page by page, in a real kernel."""

import json
import re

import pytest

from tests.support.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def example_of(schema):
    schema = schema.get("anyOf", [schema])[0]
    if "properties" in schema:
        return {name: example_of(field) for name, field in schema["properties"].items() if name in schema["required"]}
    return schema["enum"][0] if "enum" in schema else {"integer": 6, "boolean": True, "string": "text"}[schema["type"]]


def reply(body):
    return (
        json.dumps(example_of(body["response_format"]["json_schema"]["schema"])) if "response_format" in body else "OK."
    )


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.stem)
def test_a_pages_code_runs(page, model, kernel):
    model.script = reply
    assert [cell.text for cell in map(kernel.run, blocks(page)) if not cell.ok or " 0 ok" in cell.text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', ' ')}$", target.read_text("utf-8")), anchor
