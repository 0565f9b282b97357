"""Opening a gallery's SQLite file: creation, migration, read-only media and transactions.

A gallery uses a rollback journal, so an idle gallery is exactly one file. Version 1 used a
write-ahead log (WAL) and did not normalize names.
"""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from palmjax.errors import PalmjaxError
from palmjax.recognition.names import normalize_name
from palmjax.utils.versions import FORMAT_VERSION, check_format_version

APPLICATION_ID = int.from_bytes(b"PALM")
TIMEOUT_SECONDS = 60

_SCHEMA = (
    "CREATE TABLE model (file BLOB NOT NULL)",
    "CREATE TABLE removals (count INTEGER NOT NULL)",
    "INSERT INTO removals VALUES (0)",
    # Short codes are stored apart from templates, so that loading them reads few pages.
    "CREATE TABLE entries"
    " (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, short_code BLOB NOT NULL)",
    "CREATE INDEX entries_by_name ON entries (name)",
    "CREATE TABLE templates"
    " (id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE, template BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_WAL_FILES_UNAVAILABLE = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY_DIRECTORY)


class GalleryConnection:
    """A thread-safe connection to a gallery file of any format version.

    A version 1 file is migrated when it is opened. While it cannot be, because it is read-only or
    open in another process, each transaction reads it through a new connection.
    """

    def __init__(self, path: Path, get_new_model_file: Callable[[], bytes] | None = None) -> None:
        """Opens `path`, or creates it with the model that `get_new_model_file` serializes.

        Raises:
            PalmjaxError: If `path` is not a gallery that this release can read, or if it is absent
                and `get_new_model_file` is None.
        """
        self.path, self._absolute_path = path, path.absolute()
        self._lock, self._is_closed = threading.RLock(), False
        self._connection: sqlite3.Connection | None = None
        if get_new_model_file is None and not path.exists():
            raise PalmjaxError(f"There is no gallery at {path}. Enroll someone to create one.")
        if get_new_model_file and not (path.exists() and path.stat().st_size):
            self._create(get_new_model_file())

    @contextlib.contextmanager
    def begin_transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Commits the block's statements together, or none of them if it raises.

        Raises:
            PalmjaxError: For any SQLite error, including a lock held beyond `TIMEOUT_SECONDS`.
        """
        with self._acquire(write) as connection, _run_transaction(connection, write):
            yield connection

    def vacuum(self) -> None:
        """Rewrites the file from its live rows. Call it outside a transaction."""
        with self._acquire(write=True) as connection:
            connection.execute("VACUUM")

    def close(self) -> None:
        """Closes the file, after any transaction of another thread."""
        with self._lock:
            self._is_closed = True
            if self._connection:
                self._connection.close()

    @contextlib.contextmanager
    def _acquire(self, write: bool) -> Iterator[sqlite3.Connection]:
        with self._lock, self._convert_errors():
            if self._is_closed:
                raise PalmjaxError(f"The gallery {self.path} is closed.")
            self._connection = self._connection or self._connect_and_migrate(required=write)
            if self._connection:
                yield self._connection
            else:
                with contextlib.closing(self._connect_unmigrated()) as connection:
                    yield connection

    @contextlib.contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise PalmjaxError(f"The gallery {self.path} cannot be used: {error}.") from error

    def _connect(self, options: str = "mode=rw") -> sqlite3.Connection:
        connection = sqlite3.connect(  # With mode=rw, a write-protected file opens read-only.
            f"{self._absolute_path.as_uri()}?{options}",
            TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        connection.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON")
        connection.create_function("normalize_name", 1, normalize_name, deterministic=True)
        return connection

    def _create(self, model_file: bytes) -> None:
        if not self.path.exists():
            with contextlib.suppress(FileExistsError):
                self.path.touch(0o600, exist_ok=False)
        if self.path.is_file():
            self.path.chmod(0o600)
        with (
            self._convert_errors(),
            contextlib.closing(self._connect()) as connection,
            _run_transaction(connection, write=True),
        ):
            # Another process may have created the tables in the meantime.
            if not fetch_value(connection, "SELECT count(*) FROM sqlite_master"):
                for statement in _SCHEMA:
                    connection.execute(statement)
                connection.execute("INSERT INTO model VALUES (?)", (model_file,))

    def _read_version(self, connection: sqlite3.Connection) -> int:
        if fetch_value(connection, "PRAGMA application_id") != APPLICATION_ID:
            raise PalmjaxError(f"{self.path} is not a palmjax gallery.")
        version = fetch_value(connection, "PRAGMA user_version")
        check_format_version(version, self.path)
        return version

    def _connect_and_migrate(self, required: bool) -> sqlite3.Connection | None:
        """Returns None if the file needs a migration that is impossible and not `required`."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            with contextlib.ExitStack() as cleanup:
                connection = cleanup.enter_context(contextlib.closing(self._connect()))
                try:
                    _migrate_file(connection, self._read_version(connection))
                    cleanup.pop_all()
                    return connection
                except sqlite3.OperationalError as error:
                    is_late = time.monotonic() > deadline
                    if not required and not is_late:
                        return None
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or is_late:
                        raise
            time.sleep(0.01)  # SQLite's timeout does not apply to leaving WAL mode.

    def _connect_unmigrated(self) -> sqlite3.Connection:
        with contextlib.ExitStack() as cleanup:
            connection = cleanup.enter_context(contextlib.closing(self._connect()))
            try:
                self._read_version(connection)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode not in _WAL_FILES_UNAVAILABLE:
                    raise
                # SQLite cannot create -wal or -shm here, so no process has the gallery open.
                has_log = Path(f"{self._absolute_path.resolve()}-wal").exists()
                connection.close()
                connection = self._connect("mode=ro&vfs=unix-none" if has_log else "immutable=1")
                cleanup.callback(connection.close)
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # Indexes the log in memory.
                self._read_version(connection)
            connection.executescript(
                "PRAGMA temp_store = MEMORY; CREATE TEMP VIEW entries AS"
                " SELECT id, normalize_name(name) AS name, short_code FROM main.entries"
            )
            cleanup.pop_all()
            return connection


def fetch_value(connection: sqlite3.Connection, query: str, *parameters: object) -> Any:
    """Returns the first column of the first row of `query`."""
    return connection.execute(query, parameters).fetchone()[0]


@contextlib.contextmanager
def _run_transaction(connection: sqlite3.Connection, write: bool) -> Iterator[None]:
    with connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield


def _migrate_file(connection: sqlite3.Connection, version: int) -> None:
    connection.execute("PRAGMA journal_mode = DELETE")  # Merges a leftover -wal into the file.
    if version < FORMAT_VERSION:
        with _run_transaction(connection, write=True):
            connection.execute(
                "UPDATE entries SET name = normalize_name(name) WHERE name != normalize_name(name)"
            )
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
