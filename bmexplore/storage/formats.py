"""The versions of the stored formats, and reading the TOML and JSON files that carry them."""

import json
import tomllib
from pathlib import Path
from typing import Any

from bmexplore.errors import InputError

#: The format of study files and algorithm files.
FORMAT = 1
#: The format in which study folders and comparison folders are written. Folders of format 1, which
#: have no fingerprints, can still be opened and continued.
FOLDER_FORMAT = 2
MAX_FILE_BYTES = 2**24


def check_format(version: object, where: object, newest: int = FOLDER_FORMAT) -> None:
    """Raise an InputError that names `where`, unless `version` is a number from 1 to `newest`."""
    if type(version) is int and version > newest:
        raise InputError(f"{where} has format {version}, newer than {newest}; upgrade bmexplore")
    if version not in range(1, newest + 1):
        allowed = " or ".join(str(number) for number in range(1, newest + 1))
        raise InputError(f"{where}: format should be the number {allowed}, not {version!r}")


def read_toml(path: Path) -> dict[str, Any]:
    """Return the content of a study file or an algorithm file, whose format is checked."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_FILE_BYTES // 2**20} MiB")
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    check_format(data.get("format", FORMAT), path, newest=FORMAT)
    return data


def read_json(path: Path) -> dict[str, Any]:
    """Return the content of a folder's JSON file. Its key `format`, if it has one, is checked."""
    data = read_json_object(path)
    check_format(data.get("format", FOLDER_FORMAT), path)
    return data


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the content of a JSON file in which a key `format` need not be a format version."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
