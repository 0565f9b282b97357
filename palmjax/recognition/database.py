"""The queries of a gallery: names, templates, and the model that encoded them."""

import sqlite3
from collections.abc import Iterator, Sequence

import numpy as np

from palmjax.recognition.connection import fetch_value


class GalleryDatabase:
    """A gallery's tables, within one transaction. An entry is one template of one name."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def read_revision(self) -> int:
        """Returns a number that changes with every write other than adding entries."""
        return fetch_value(self._connection, "SELECT count FROM removals")

    def read_model_file(self) -> bytes:
        """Returns the serialized model."""
        return fetch_value(self._connection, "SELECT file FROM model")

    def count_entries_by_name(self) -> dict[str, int]:
        """Returns every name, in order, with its number of entries."""
        return dict(self._connection.execute("SELECT name, count(*) FROM entries GROUP BY name"))

    def read_short_codes(self, after_id: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches of the entry ids above `after_id`, ascending, and their short codes."""
        while True:
            ids, codes = self._connection.execute(  # Python is slow to fetch rows one by one.
                "SELECT group_concat(id), group_concat(hex(short_code), '') FROM"
                " (SELECT id, short_code FROM entries WHERE id > ? ORDER BY id LIMIT 65536)",
                (after_id,),
            ).fetchone()
            if ids is None:
                return
            ids = np.fromstring(ids, np.int64, sep=",")
            order = ids.argsort()  # SQLite does not guarantee the order of a concatenation.
            codes = np.frombuffer(bytes.fromhex(codes or ""), np.uint8).reshape(len(ids), -1)
            yield ids[order], codes[order]
            after_id = int(ids.max())

    def find_entry_ids(self, name: str) -> list[int]:
        """Returns the ids of the entries of `name`, ascending."""
        query = "SELECT id FROM entries WHERE name = ? ORDER BY id"
        return [entry_id for (entry_id,) in self._connection.execute(query, (name,))]

    def read_name(self, entry_id: int) -> str:
        """Returns the name of an entry."""
        return fetch_value(self._connection, "SELECT name FROM entries WHERE id = ?", entry_id)

    def read_templates(self, entry_ids: Sequence[int], template_bytes: int) -> np.ndarray:
        """Returns uint8 [len(entry_ids), template_bytes], for ascending `entry_ids`."""
        rows = self._connection.execute(
            "SELECT template FROM templates WHERE id IN (SELECT value FROM json_each(?))"
            " ORDER BY id",
            (str(list(entry_ids)),),
        )
        content = b"".join(template for (template,) in rows)
        return np.frombuffer(content, np.uint8).reshape(len(entry_ids), template_bytes)

    def add_entry(self, name: str, template: np.ndarray, short_code_bytes: int) -> None:
        """Stores `template`, whose first `short_code_bytes` bytes are its short code."""
        execute, short_code = self._connection.execute, template[:short_code_bytes].tobytes()
        entry_id = execute("INSERT INTO entries VALUES (NULL, ?, ?)", (name, short_code)).lastrowid
        execute("INSERT INTO templates VALUES (?, ?)", (entry_id, template.tobytes()))

    def remove_entries(self, name: str) -> None:
        """Deletes the entries of `name`."""
        self._connection.execute("DELETE FROM entries WHERE name = ?", (name,))
        self._increment_revision()

    def replace_model_file(self, model_file: bytes) -> None:
        """Stores another serialized model, which must give the same templates."""
        self._connection.execute("UPDATE model SET file = ?", (model_file,))
        self._increment_revision()

    def _increment_revision(self) -> None:
        self._connection.execute("UPDATE removals SET count = count + 1")
