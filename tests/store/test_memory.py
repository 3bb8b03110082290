"""Memories: search, scope, files, several writers and damage."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentnb import MemoryEntry, SetupError, StoreError
from agentnb.engine.settings import Settings
from agentnb.store.database import Database, open_database
from agentnb.store.memory import Shelf
from agentnb.store.memory_files import export_memories, import_memories
from agentnb.store.search import search

TEXTS = [
    "The caf\u00e9 in Z\u00fcrich opens early",
    "Deploys are running on Fridays",
    "\u6771\u4eac\u306e\u58f2\u4e0a\u306f\u5897\u3048\u305f",
    "\u6211\u7684\u732b\u559c\u6b22\u9c7c",
    "\u092f\u0939 \u0915\u093f\u0924\u093e\u092c \u0939\u0948",
    "\u0141\u00f3d\u017a has the STRASSE office",
    "Use net_revenue, not C++",
    "To be or not to be",
]


@pytest.fixture
def shelf():
    return Shelf(open_database(Settings().home()), "p")


@pytest.fixture
def filled(shelf):
    shelf.add_all(map(MemoryEntry, TEXTS))
    return shelf


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("cafe zurich", 0),
        ("CAFE\u0301", 0),
        ("when do we run a deploy?", 1),
        ("\u58f2\u4e0a", 2),
        ("\u732b", 3),
        ("\u0915\u093f\u0924\u093e\u092c", 4),
        ("lodz", 5),
        ("stra\u00dfe", 5),
        ('"revenue" AND (', 6),
        ("to be", 7),
    ],
)
def test_search_finds_just_the_memory_that_is_meant(filled, query, expected):
    assert [entry.content for entry in search(filled, query)] == [TEXTS[expected]]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text()
    | st.lists(st.sampled_from(['"', "*", "NEAR(", " OR ", "-", "^", "a:", "'", "\0", "\ud83d", "{"])).map("".join)
)
def test_any_query_is_safe(filled, query):
    assert [entry.content for entry in search(filled, f"{query} Fridays")].count(TEXTS[1]) == 1


def test_shelves_never_see_each_other(filled):
    other = Shelf(filled.database, "q")
    secret = other.add(MemoryEntry("Deploys are secret"))
    assert [entry.content for entry in search(other, "deploys")] == ["Deploys are secret"]
    assert (
        filled.get(secret.id) is None
        and not filled.forget(secret.id)
        and search(Shelf(filled.database, None), "deploys") == []
    )


def test_storing_twice_keeps_one_and_an_edit_is_searchable(shelf):
    first = shelf.add(MemoryEntry("Prices are in euros"))
    assert shelf.add(MemoryEntry("Prices  are in euros")).id == first.id and len(shelf) == 1
    shelf.edit(first.id, "Prices are in pounds")
    with pytest.raises(SetupError):
        shelf.edit(shelf.all()[0].id, " ")
    assert search(shelf, "euros") == [] and len(search(shelf, "pounds")) == len(shelf) == 1


@pytest.mark.live
def test_embeddings_find_a_memory_that_shares_no_word(filled):
    from agentnb.models.embeddings import embed

    car = filled.add(MemoryEntry("My car needs new tyres"))
    assert search(filled, "vehicle maintenance") == []
    assert search(filled, "vehicle maintenance", 1, embed)[0].id == car.id
    filled.forget(car.id)
    bike = filled.add(MemoryEntry("The motorbike is due at the garage"))
    assert search(filled, "vehicle maintenance", 1, embed)[0].id == bike.id


def test_an_export_imports_whole(filled, folder):
    filled.add(MemoryEntry("a\u2028b\nc", "Title", "decision", ["x", "y"], "agent"))
    other = Shelf(filled.database, "q")
    assert export_memories(filled, folder / "m.jsonl") == import_memories(other, folder / "m.jsonl") == 9

    def described(one):
        return [
            (entry.text, entry.memory_type, entry.tags, entry.source, round(entry.created, 3)) for entry in one.all()
        ]

    assert described(other) == described(filled)


def test_an_export_does_not_overwrite_another_kind_of_file(filled, folder):
    (folder / "data.csv").write_text("a,b\n")
    with pytest.raises(SetupError, match="left alone"):
        export_memories(filled, folder / "data.csv")


def test_files_and_frames_as_people_save_them(shelf, folder):
    (folder / "m.jsonl").write_bytes(
        '\ufeff{"Content": "One", "Type": "Key Step"}\r\n\r\n{}\r\n{"text": "Two"}'.encode()
    )
    assert import_memories(shelf, folder / "m.jsonl") == 2
    assert import_memories(shelf, pd.DataFrame({" Content ": ["Three", None], "TAGS": ["a, b", None]})) == 1
    assert [(entry.content, entry.memory_type, entry.tags) for entry in shelf.all()] == [
        ("One", "key_step", []),
        ("Two", "context", []),
        ("Three", "context", ["a", "b"]),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "{broken",
        "[1]",
        '{"title": "no content"}',
        '{"content": 5}',
        '{"content": "x", "type": "dream"}',
        '{"content": "x", "created": "01/02/2027"}',
        '{"content": "x", "tags": 3}',
    ],
)
def test_a_malformed_import_names_its_line_and_changes_nothing(shelf, folder, line):
    (folder / "m.jsonl").write_text(f'{{"content": "fine"}}\n{line}\n')
    with pytest.raises(SetupError, match=r"line 2.*Nothing was imported"):
        import_memories(shelf, folder / "m.jsonl")
    assert len(shelf) == 0


def test_a_damaged_or_newer_database_is_refused_untouched(tmp_path):
    (tmp_path / "damaged.db").write_bytes(b"not a database" * 100)
    with closing(sqlite3.connect(tmp_path / "newer.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    for name in ("damaged", "newer"):
        before = (file := tmp_path / f"{name}.db").read_bytes()
        with pytest.raises(StoreError, match=f"{name}.db.*{name}.*left as it is"):
            Database(file)
        assert file.read_bytes() == before


def test_the_home_folder_is_its_owners_alone(shelf, home):
    assert (home.stat().st_mode | shelf.database.path.stat().st_mode) & 0o077 == 0
    assert shelf.database.query("PRAGMA journal_mode") == [("delete",)]


WRITER = """
import asyncio, sys
from agentnb import SmartAgent
async def main():
    agent = SmartAgent()
    agent.switch_to_project(agent.create_project("p").project_id)
    for n in range(int(sys.argv[2])):
        print((await agent.remember("context", "", f"fact {n} of writer {sys.argv[1]}")).id, flush=True)
asyncio.run(main())
"""


def test_eight_writers_one_of_them_killed_lose_nothing_acknowledged(home):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, str(n), "40" if n else "9999"], stdout=subprocess.PIPE, text=True
        )
        for n in range(8)
    ]
    acknowledged = [writers[0].stdout.readline().strip() for _ in range(10)]
    writers[0].kill()
    for writer in writers:
        with writer:
            acknowledged += writer.stdout.read().split()
    shelf = Shelf(open_database(home), "p")
    assert [writer.returncode for writer in writers] == [-9] + [0] * 7
    assert len(acknowledged) >= 290 and set(acknowledged) <= {entry.id for entry in shelf.all()}
    assert len(search(shelf, "fact", 99_999)) == len(shelf) and shelf.database.query("PRAGMA integrity_check") == [
        ("ok",)
    ]
