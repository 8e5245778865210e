"""A study's optuna storage: a SQLite file in its folder, or a database that the folder names."""

import json
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import optuna
import sqlalchemy

from bmexplore.errors import InputError
from bmexplore.storage.files import FORMAT, check_format, read_json, write_text, written_aside

DATABASE, POINTER = "study.db", "storage.json"
_STUDY_NAME = "bmexplore"
_FAULTS = (
    sqlalchemy.exc.SQLAlchemyError,
    optuna.exceptions.StorageInternalError,
    sqlite3.Error,
)


@dataclass(frozen=True)
class Storage:
    """Where the trials of the study in `folder` are. `url` is None for the folder's own file."""

    folder: Path
    url: sqlalchemy.URL | None = field(default=None, repr=False)

    @classmethod
    def of(cls, folder: Path, url: str | None) -> "Storage":
        # No message here repeats the URL, as it is not yet known where its password is.
        if url is None:
            return cls(folder)
        if url.count("@") > 1 or "@" in url.partition("?")[2]:
            raise InputError("in the storage URL, write a password's @ as %40 and its ? as %3F")
        try:
            return cls(folder, sqlalchemy.make_url(url))
        except (sqlalchemy.exc.ArgumentError, ValueError):
            raise InputError(
                "storage should be a URL such as postgresql+psycopg://user@host/database"
            ) from None

    @property
    def shown(self) -> str:
        """Without the password, or the query, which may hold one."""
        if (url := self.url) is None:
            return str(self.folder / DATABASE)
        parts = (url.drivername, url.username, None, url.host, url.port, url.database)
        return sqlalchemy.URL.create(*parts).render_as_string()

    def load(self) -> optuna.Study:
        """The study that is there. Nothing is written."""
        with self._refusing():
            if not any((self.folder / name).exists() for name in (DATABASE, POINTER)):
                raise InputError(f"{self.folder} holds no study")
            name, storage = self._name(), self._connect(skip_table_creation=True)
            if name not in optuna.get_all_study_names(storage):
                raise InputError(f"{self.shown} holds no study {name!r}")
            study = optuna.load_study(study_name=name, storage=storage)
            if "definition" not in study.user_attrs:
                raise InputError(f"{self.folder} holds a study that never began")
            check_format(study.user_attrs["definition"].get("format"), self.folder)
        return study

    @contextmanager
    def opened(self) -> Iterator[optuna.Study]:
        """The study, made if there is none. The folder must be claimed."""
        is_new = not any((self.folder / name).exists() for name in (DATABASE, POINTER))
        with self._refusing():
            if is_new:
                self._make()
            name, storage = self._name(), self._connect()
            names = optuna.get_all_study_names(storage)
            if name not in names:
                raise InputError(f"{self.shown} does not hold this folder's study {name!r}")
        try:
            with quiet_optuna():
                yield optuna.load_study(study_name=name, storage=storage)
        except _FAULTS as error:
            raise OSError(
                f"cannot write to {self.shown}: {self._cause(error)}. "
                "The finished trials are kept, and the same command continues"
            ) from None
        finally:
            storage.engine.dispose()

    def _make(self) -> None:
        """The folder's mark comes last and whole, so that a kill leaves no half of a study."""
        if self.url is None:
            with written_aside(self.folder / DATABASE) as file:
                _create(optuna.storages.RDBStorage(_file_url(file)), _STUDY_NAME)
        else:
            name = f"{_STUDY_NAME}-{secrets.token_hex(6)}"
            _create(self._connect(), name)
            pointer = {"format": FORMAT, "storage": self.shown, "study": name}
            write_text(self.folder / POINTER, json.dumps(pointer, indent=1) + "\n")

    def _name(self) -> str:
        if not (self.folder / POINTER).exists():
            if self.url is not None:
                raise InputError(f"{self.folder} keeps its trials in {DATABASE}; leave storage out")
            return _STUDY_NAME
        pointer = read_json(self.folder / POINTER)
        if self.url is None:
            raise InputError(
                f"{self.folder} keeps its trials in {pointer.get('storage')}; give that as storage"
            )
        return str(pointer.get("study"))

    def _connect(self, skip_table_creation: bool = False) -> optuna.storages.RDBStorage:
        url = self.url.render_as_string(False) if self.url else _file_url(self.folder / DATABASE)
        return optuna.storages.RDBStorage(url, skip_table_creation=skip_table_creation)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            with quiet_optuna():
                yield
        except InputError:
            raise
        except (*_FAULTS, ImportError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"cannot use {self.shown}: {self._cause(error)}") from None

    def _cause(self, error: BaseException) -> str:
        while error.__cause__ is not None:
            error = error.__cause__
        text = " ".join(str(error).split())
        url = self.url or sqlalchemy.URL.create("sqlite")
        hidden = [url.password, *(v for each in url.normalized_query.values() for v in each)]
        for secret in filter(None, hidden):
            text = text.replace(str(secret), "***").replace(quote(str(secret), safe=""), "***")
        return text


def _file_url(path: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(path.absolute())).render_as_string()


def _create(storage: optuna.storages.RDBStorage, name: str) -> None:
    optuna.create_study(storage=storage, study_name=name)
    storage.engine.dispose()


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
