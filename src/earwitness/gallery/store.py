"""The gallery's SQLite file. It needs no model, and holds no audio."""

import json
import os
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np

from earwitness.errors import DataError, ModelError, UsageError
from earwitness.files import replacing
from earwitness.inference.embeddings import Embedding
from earwitness.inference.known import pooled

FORMAT = 1
APPLICATION = int.from_bytes(b"earw")
OWNER_ONLY = 0o600
PATIENCE_SECONDS = 120  # for another process's write
LONGEST_NAME = 200
VECTOR = np.dtype("<f4")
SCHEMA = (
    # `revision` counts changes, `removals` deletions, and `wiped` those that have left no trace.
    "about (head TEXT, model TEXT, revision INTEGER, removals INTEGER, wiped INTEGER)",
    "people (id INTEGER PRIMARY KEY, name TEXT UNIQUE NOT NULL, revision INTEGER, seconds REAL, "
    "vector BLOB)",
    "tags (person INTEGER REFERENCES people ON DELETE CASCADE, tag TEXT, "
    "PRIMARY KEY (person, tag))",
    "recordings (person INTEGER REFERENCES people ON DELETE CASCADE, source TEXT, enrolled TEXT, "
    "seconds REAL, vector BLOB)",
)
INDICES = {"changes": "people (revision)", "tagged": "tags (tag)", "owners": "recordings (person)"}


@dataclass(frozen=True)
class Enrolled:
    name: str
    """Unique in the gallery."""
    tags: tuple[str, ...]
    """Such as `agent` or `watchlist`."""
    recordings: int
    """How many were enrolled."""
    speech_seconds: float
    """In all of those."""


def tidy(name: str) -> str:
    """A name or a tag as it is kept: composed, with plain spaces, and none around it."""
    name = unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ").strip()
    unfit = any(c == "\0" or unicodedata.category(c) == "Cs" for c in name)
    if unfit or not 0 < len(name) <= LONGEST_NAME:
        raise UsageError(f"{name[:40]!r}: a name or tag is text of 1 to {LONGEST_NAME} characters")
    return name


class Store:
    """Each call opens the file afresh, so threads and processes may share it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def create(self, head: str, model: str) -> None:
        """Unless it exists."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, OWNER_ONLY))
        with self._connection() as db:
            if not db.execute("PRAGMA page_count").fetchone()[0]:
                self.path.chmod(OWNER_ONLY)
                db.execute("PRAGMA page_size = 16384")
                db.execute("BEGIN IMMEDIATE")
                if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    for table in SCHEMA:
                        db.execute(f"CREATE TABLE {table}")
                    for name, columns in INDICES.items():
                        db.execute(f"CREATE INDEX {name} ON {columns}")
                    db.execute("INSERT INTO about VALUES (?, ?, 0, 0, 0)", (head, model))
                    db.execute(f"PRAGMA application_id = {APPLICATION}")
                    db.execute(f"PRAGMA user_version = {FORMAT}")
                db.execute("COMMIT")

    def require_head(self, head: str, model: str) -> None:
        with self.transaction() as db:
            theirs, made_by = db.execute("SELECT head, model FROM about").fetchone()
        if theirs != head:
            raise ModelError(
                f"{self.path}: holds voices of speaker head {theirs}, from the model {made_by}, "
                f"but {model} has head {head}; use that model, or enrol again into a new gallery"
            )

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """What it writes is on the disk when the block ends, or else none of it is."""
        with self._connection() as db:
            db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
                raise DataError(f"{self.path}: not a gallery")
            if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise DataError(f"{self.path}: this gallery needs a newer earwitness")
            if writes:
                db.execute("UPDATE about SET revision = revision + 1")
            yield db
            db.execute("COMMIT")

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise UsageError(f"{self.path}: there is no such gallery; enroll makes one")
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            db = sqlite3.connect(address, PATIENCE_SECONDS, uri=True, isolation_level=None)
            with closing(db):
                for setting in "foreign_keys = 1", "secure_delete = 1", "synchronous = EXTRA":
                    db.execute(f"PRAGMA {setting}")
                db.execute("PRAGMA trusted_schema = 0")
                yield db
        except sqlite3.Error as error:
            raise DataError(f"{self.path}: the gallery cannot be used: {error}") from None

    def add(self, people: Iterable[tuple[str, Sequence[Embedding], Iterable[str]]]) -> None:
        """Each name with its new recordings and tags, all in one transaction."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self.transaction(writes=True) as db:
            (revision,) = db.execute("SELECT revision FROM about").fetchone()
            for name, voices, tags in people:
                new = db.execute("INSERT OR IGNORE INTO people (name) VALUES (?)", (name,))
                person = new.lastrowid if new.rowcount else self._id(db, name)
                held = {_blob(one): one for one in self._recordings(db, name)}
                for one in voices:
                    if held.setdefault(blob := _blob(one), one) is one:
                        source = one.path.encode(errors="backslashreplace").decode()
                        row = person, source, now, one.speech_seconds, blob
                        db.execute("INSERT INTO recordings VALUES (?, ?, ?, ?, ?)", row)
                whole = pooled(list(held.values()))
                db.execute(
                    "UPDATE people SET revision = ?, seconds = ?, vector = ? WHERE id = ?",
                    (revision, whole.speech_seconds, _blob(whole), person),
                )
                db.executemany(
                    "INSERT OR IGNORE INTO tags VALUES (?, ?)", ((person, t) for t in tags)
                )

    def recordings(self, name: str) -> list[Embedding]:
        """None if the name is not there."""
        with self.transaction() as db:
            return self._recordings(db, tidy(name))

    def person(self, name: str) -> list[Embedding]:
        """Its `recordings` under the name itself, as `verify` takes them."""
        if not (found := self.recordings(name)):
            raise UsageError(f"{self.path}: has no name {name!r}")
        return [replace(one, path=tidy(name), id=one.path) for one in found]

    def voices(self, name_or_tag: str) -> list[Embedding]:
        """One for each person who has that name or tag."""
        query = (
            "SELECT name, seconds, vector, head FROM people, about "
            "WHERE name = :key OR id IN (SELECT person FROM tags WHERE tag = :key)"
        )
        with self.transaction() as db:
            return [embedding(*row) for row in db.execute(query, {"key": tidy(name_or_tag)})]

    def entries(self) -> list[Enrolled]:
        query = (
            "SELECT name, (SELECT json_group_array(tag) FROM tags WHERE person = id), "
            "(SELECT count(*) FROM recordings WHERE person = id), seconds FROM people ORDER BY name"
        )
        with self.transaction() as db:
            return [
                Enrolled(n, tuple(json.loads(tags)), *rest) for n, tags, *rest in db.execute(query)
            ]

    def rename(self, name: str, new: str) -> None:
        with self._wiping() as db:
            person, new = self._id(db, name), tidy(new)
            if db.execute("SELECT 1 FROM people WHERE name = ?", (new,)).fetchone():
                raise UsageError(f"{self.path}: has the name {new!r} already")
            db.execute("UPDATE people SET name = ? WHERE id = ?", (new, person))

    def retag(self, name: str, tags: Iterable[str]) -> None:
        with self.transaction(writes=True) as db:
            db.execute("DELETE FROM tags WHERE person = ?", (person := self._id(db, name),))
            rows = ((person, tidy(tag)) for tag in tags)
            db.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?)", rows)

    def remove(self, *names: str) -> None:
        """All of them or, if one is not there, none."""
        with self._wiping() as db:
            for person in [self._id(db, name) for name in names]:
                db.execute("DELETE FROM people WHERE id = ?", (person,))

    def export(self, target: Path) -> None:
        """All of it: as JSON lines if the name ends in `.jsonl`, and otherwise as a gallery."""
        with replacing(target) as partial:
            partial.touch(OWNER_ONLY)
            if target.is_file():  # which lends its mode to what replaces it
                target.chmod(OWNER_ONLY)
            if target.suffix.lower() == ".jsonl":
                with partial.open("w") as file:
                    self.write_lines(file)
            else:
                with self.transaction() as db, closing(sqlite3.connect(partial)) as copy:
                    db.backup(copy)

    def write_lines(self, file: IO[str]) -> None:
        with self.transaction() as db:
            file.writelines(json.dumps(person) + "\n" for person in _people(db))

    @contextmanager
    def _wiping(self) -> Iterator[sqlite3.Connection]:
        """SQLite zeroes what it deletes, but not the copies left when it moved a row between pages.
        So the file is written anew; if that was cut short, it is done first the next time."""
        self._wipe()
        with self.transaction(writes=True) as db:
            yield db
            db.execute("UPDATE about SET removals = removals + 1")
        self._wipe()

    def _wipe(self) -> None:
        with self.transaction() as db:
            removals, wiped = db.execute("SELECT removals, wiped FROM about").fetchone()
        if removals > wiped:
            with self._connection() as db:
                db.execute("VACUUM")
                db.execute("UPDATE about SET wiped = max(wiped, ?)", (removals,))

    def _id(self, db: sqlite3.Connection, name: str) -> int:
        if row := db.execute("SELECT id FROM people WHERE name = ?", (tidy(name),)).fetchone():
            return int(row[0])
        raise UsageError(f"{self.path}: has no name {name!r}")

    def _recordings(self, db: sqlite3.Connection, name: str) -> list[Embedding]:
        query = (
            "SELECT source, r.seconds, r.vector, head FROM about, people JOIN recordings r "
            "ON person = id WHERE name = ? ORDER BY r.rowid"
        )
        return [embedding(*row) for row in db.execute(query, (name,))]


def embedding(name: str, seconds: float, blob: bytes, head: str) -> Embedding:
    vector = np.frombuffer(blob, VECTOR)
    return Embedding(path=name, id=name, vector=vector, speech_seconds=seconds, head=head)


def _blob(voice: Embedding) -> bytes:
    assert voice.vector is not None
    return voice.vector.astype(VECTOR).tobytes()


def _people(db: sqlite3.Connection) -> Iterator[dict[str, Any]]:
    query = (
        "SELECT name, (SELECT json_group_array(tag) FROM tags WHERE person = id), head, source, "
        "enrolled, r.seconds, r.vector FROM about, people JOIN recordings r ON person = id "
        "ORDER BY name, r.rowid"
    )
    for (name, tags, head), rows in groupby(db.execute(query), lambda row: row[:3]):
        recordings = [
            {"source": source, "enrolled": when, "speech_seconds": seconds}
            | {"vector": np.frombuffer(blob, VECTOR).tolist()}
            for *_, source, when, seconds, blob in rows
        ]
        yield {"name": name, "tags": json.loads(tags), "head": head, "recordings": recordings}
