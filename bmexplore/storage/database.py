"""The database that holds a study's trials: a SQLite file in its folder, or one of the user's."""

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
from bmexplore.storage.formats import FOLDER_FORMAT, check_format, read_json
from bmexplore.storage.writing import write_text, written_aside

#: A study's folder has one of these two files: its own database, or a note that names another.
DATABASE = "study.db"
POINTER = "storage.json"
_STUDY_NAME = "bmexplore"
_DATABASE_ERRORS = (
    sqlalchemy.exc.SQLAlchemyError,
    optuna.exceptions.StorageInternalError,
    sqlite3.Error,
)
#: A missing driver, a wrong option in the URL or a schema of another version raises one of these.
_CONNECTION_ERRORS = (*_DATABASE_ERRORS, ImportError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class Storage:
    """Where the trials of the study in `folder` are. `url` is None for the folder's own file.

    The URL may hold a password. No message and no file ever shows that password.
    """

    folder: Path
    url: sqlalchemy.URL | None = field(default=None, repr=False)

    @classmethod
    def of(cls, folder: Path, url: str | None) -> "Storage":
        """Return the storage of a folder, given the URL as the user wrote it."""
        if url is None:
            return cls(folder)
        # These messages do not repeat the URL, because it is not yet known where its password is.
        query = url.partition("?")[2]
        if url.count("@") > 1 or "@" in query:
            raise InputError("in the storage URL, write a password's @ as %40 and its ? as %3F")
        try:
            return cls(folder, sqlalchemy.make_url(url))
        except (sqlalchemy.exc.ArgumentError, ValueError):
            raise InputError(
                "storage should be a URL such as postgresql+psycopg://user@host/database"
            ) from None

    @property
    def public_name(self) -> str:
        """The file's path, or the URL without its password and its query, which may hold one."""
        if self.url is None:
            return str(self.folder / DATABASE)
        public_url = sqlalchemy.URL.create(
            self.url.drivername,
            username=self.url.username,
            host=self.url.host,
            port=self.url.port,
            database=self.url.database,
        )
        return public_url.render_as_string()

    def load(self) -> optuna.Study:
        """Return the folder's study, and write nothing.

        Raises:
            InputError: The folder holds no study, or its database cannot be read.
        """
        with self._refusing_unusable_database():
            if not self._folder_has_study():
                raise InputError(f"{self.folder} holds no study")
            name = self._study_name()
            database = self._connect(skip_table_creation=True)
            if name not in optuna.get_all_study_names(database):
                raise InputError(f"{self.public_name} holds no study {name!r}")
            study = optuna.load_study(study_name=name, storage=database)
            if "definition" not in study.user_attrs:
                raise InputError(f"{self.folder} holds a study that never began")
            check_format(study.user_attrs["definition"].get("format"), self.folder)
        return study

    @contextmanager
    def opened(self) -> Iterator[optuna.Study]:
        """Open the folder's study for writing, and make it first if there is none.

        The caller must hold the folder's lock.

        Raises:
            InputError: The database cannot be opened, or lacks the folder's study.
            OSError: The database failed while it was in use.
        """
        with self._refusing_unusable_database():
            if not self._folder_has_study():
                self._make_study()
            name = self._study_name()
            database = self._connect()
            if name not in optuna.get_all_study_names(database):
                raise InputError(f"{self.public_name} does not hold this folder's study {name!r}")
        try:
            with quiet_optuna():
                yield optuna.load_study(study_name=name, storage=database)
        except _DATABASE_ERRORS as error:
            raise OSError(
                f"cannot write to {self.public_name}: {self._cause_without_secrets(error)}. The "
                "finished trials are kept, and the same command continues the search"
            ) from None
        finally:
            database.engine.dispose()

    def _folder_has_study(self) -> bool:
        return (self.folder / DATABASE).exists() or (self.folder / POINTER).exists()

    def _make_study(self) -> None:
        """Make an empty study.

        The file that marks the folder appears last and whole, so a kill leaves no half of a study.
        """
        if self.url is None:
            with written_aside(self.folder / DATABASE) as file:
                _create_study(optuna.storages.RDBStorage(_sqlite_url(file)), _STUDY_NAME)
        else:
            name = f"{_STUDY_NAME}-{secrets.token_hex(6)}"  # the database may hold other studies
            _create_study(self._connect(), name)
            pointer = {"format": FOLDER_FORMAT, "storage": self.public_name, "study": name}
            write_text(self.folder / POINTER, json.dumps(pointer, indent=1) + "\n")

    def _study_name(self) -> str:
        """Return the study's name in its database. Refuse a URL that is missing or unwanted."""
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
        if self.url is None:
            url = _sqlite_url(self.folder / DATABASE)
        else:
            url = self.url.render_as_string(hide_password=False)
        return optuna.storages.RDBStorage(url, skip_table_creation=skip_table_creation)

    @contextmanager
    def _refusing_unusable_database(self) -> Iterator[None]:
        """Turn a failure to open the database into an InputError that names the cause."""
        try:
            with quiet_optuna():
                yield
        except InputError:  # it is a ValueError too, but needs no rewording
            raise
        except _CONNECTION_ERRORS as error:
            cause = self._cause_without_secrets(error)
            raise InputError(f"cannot use {self.public_name}: {cause}") from None

    def _cause_without_secrets(self, error: BaseException) -> str:
        """Return the error's first cause as one line, with stars in place of any password."""
        while error.__cause__ is not None:
            error = error.__cause__
        text = " ".join(str(error).split())
        for secret in self._secrets():
            as_in_url = quote(secret, safe="")
            text = text.replace(secret, "***").replace(as_in_url, "***")
        return text

    def _secrets(self) -> list[str]:
        """Return the URL's password, and each value of its query, as that may be one too."""
        if self.url is None:
            return []
        candidates = [self.url.password]
        for values in self.url.normalized_query.values():
            candidates += values
        return [str(candidate) for candidate in candidates if candidate]


def raise_format(study: optuna.Study) -> None:
    """Mark a study as being of today's format, before anything of that format is added to it.

    An older bmexplore then refuses the study, instead of misreading it.
    """
    definition = study.user_attrs["definition"]
    if definition["format"] != FOLDER_FORMAT:
        study.set_user_attr("definition", definition | {"format": FOLDER_FORMAT})


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Keep optuna from logging anything but errors inside the block."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _sqlite_url(path: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(path.absolute())).render_as_string()


def _create_study(database: optuna.storages.RDBStorage, name: str) -> None:
    optuna.create_study(storage=database, study_name=name)
    database.engine.dispose()
