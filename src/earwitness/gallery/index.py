"""A gallery's voices in memory, for finding the nearest. It follows what other processes write."""

import json
import sqlite3
import threading
from typing import NamedTuple

import numpy as np

from earwitness.gallery.store import VECTOR, Store, embedding
from earwitness.inference.comparing import Comparer
from earwitness.inference.embeddings import Embedding
from earwitness.inference.matching import highest, threshold_among

SHORTLIST = 32  # of the highest cosines, which then get the model's whole formula
ROWS_AT_ONCE = 8192


class Found(NamedTuple):
    name: str
    score: float
    tags: tuple[str, ...]


class Index:
    def __init__(self, store: Store, compare: Comparer) -> None:
        self._store, self._compare, self._lock = store, compare, threading.Lock()
        self._revision, self._removals, self._count = -1, -1, 0
        self._ids, self._vectors = np.zeros(0, np.int64), np.zeros((0, 0), VECTOR)

    def search(self, voice: Embedding, among: int = 1) -> list[Found]:
        """Who is past the threshold, best first, when `among` so many voices are searched for."""
        assert voice.vector is not None
        # The sketch at an embedding's end can only lower a score.
        query = voice.vector[: len(voice.vector) - self._compare.speaker.sketch]
        with self._store.transaction() as db:
            with self._lock:
                self._refresh(db, len(query))
                ids, cosines = self._ids[: self._count], self._vectors[: self._count] @ query
            threshold, size = threshold_among(self._compare.speaker, among * len(ids)), SHORTLIST
            while True:
                scored = self._scored(db, voice, ids[highest(cosines, size)])
                found = [one for one in scored if one.score >= threshold]
                if len(found) <= size // 2 or size >= len(ids):
                    return sorted(found, key=lambda one: -one.score)
                size *= 4

    def _scored(self, db: sqlite3.Connection, voice: Embedding, ids: np.ndarray) -> list[Found]:
        query = (
            "SELECT name, seconds, vector, (SELECT json_group_array(tag) FROM tags WHERE person = "
            "people.id) FROM people WHERE id IN (SELECT value FROM json_each(?))"
        )
        rows = db.execute(query, (json.dumps(ids.tolist()),)).fetchall()
        people = [embedding(name, seconds, blob, voice.head) for name, seconds, blob, _ in rows]
        scores = self._compare([voice, *people], [(0, n + 1) for n in range(len(rows))]).tolist()
        return [
            Found(row[0], score, tuple(json.loads(row[3])))
            for row, score in zip(rows, scores, strict=True)
        ]

    def _refresh(self, db: sqlite3.Connection, size: int) -> None:
        """Between removals, ids only grow, so they stay in order."""
        revision, removals = db.execute("SELECT revision, removals FROM about").fetchone()
        if removals != self._removals or revision < self._revision:
            self._revision, self._removals, self._count = -1, removals, 0
            self._ids, self._vectors = self._ids[:0], np.zeros((0, size), VECTOR)
        if revision == self._revision:
            return
        changed = "FROM people INDEXED BY changes WHERE revision > ?"
        (most,) = db.execute(f"SELECT count(*) {changed}", (self._revision,)).fetchone()
        if (room := self._count + most) > len(self._ids):
            room, kept = max(room, len(self._ids) * 5 // 4), slice(self._count)
            ids, vectors = np.zeros(room, np.int64), np.zeros((room, size), VECTOR)
            ids[kept], vectors[kept] = self._ids[kept], self._vectors[kept]
            self._ids, self._vectors = ids, vectors
        rows = db.execute(
            f"SELECT id, substr(vector, 1, ?) FROM people WHERE id IN (SELECT id {changed}) "
            "ORDER BY id",
            (size * VECTOR.itemsize, self._revision),
        )
        while part := rows.fetchmany(ROWS_AT_ONCE):
            numbers, blobs = zip(*part, strict=True)
            places = np.searchsorted(self._ids[: self._count], numbers)
            new = places == self._count
            places[new] += np.arange(new.sum())
            self._ids[places], self._count = numbers, self._count + int(new.sum())
            self._vectors[places] = np.frombuffer(b"".join(blobs), VECTOR).reshape(-1, size)
        self._revision = revision
