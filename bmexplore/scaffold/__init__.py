"""Writing a new plugin package from the templates beside this file."""

import importlib.util
import re
from pathlib import Path

import jinja2

from bmexplore.errors import InputError
from bmexplore.registry import Registry
from bmexplore.storage.formats import FORMAT
from bmexplore.storage.writing import check_new_files

_PACKAGE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_MAX_NAME_LENGTH = 60


def write_plugin(folder: Path) -> None:
    """Create `folder`, and write a package with a feature set, its test and a study into it.

    The folder's name is also the name of the package and of the feature set. Raise InputError if
    that name is malformed or is in use.
    """
    name = folder.name
    module = f"bmexplore_{name.lower().replace('-', '_')}"
    class_name = "".join(word.capitalize() for word in re.split("[-_]", name)) + "Features"
    _require_well_formed(name)
    check_new_files(folder)
    _require_unused(name, module)

    file_of_template = {
        "plugin.jinja": f"{module}.py",
        "test.jinja": f"test_{module}.py",
        "pyproject.jinja": "pyproject.toml",
        "study.jinja": "study.toml",
        "readme.jinja": "README.md",
    }
    loader = jinja2.PackageLoader(__name__, ".")
    environment = jinja2.Environment(loader=loader, keep_trailing_newline=True)
    folder.mkdir()
    for template_name, file_name in file_of_template.items():
        template = environment.get_template(template_name)
        text = template.render(name=name, module=module, class_name=class_name, format=FORMAT)
        (folder / file_name).write_text(text, encoding="utf-8")


def _require_well_formed(name: str) -> None:
    if not _PACKAGE_NAME.fullmatch(name) or len(name) > _MAX_NAME_LENGTH:
        raise InputError(
            f"{name!r:.80} will not do for a package: begin with a letter, and use up to "
            f"{_MAX_NAME_LENGTH} letters and digits, with single - or _ between them"
        )


def _require_unused(name: str, module: str) -> None:
    registry = Registry()
    # The name of a feature set also stands for an algorithm, so it must be free as both.
    for kind in ("feature set", "algorithm"):
        if name in registry.classes[kind]:
            raise InputError(f"{registry.sources[kind, name]} already has the {kind} {name!r}")
    if importlib.util.find_spec(module) is not None:
        raise InputError(f"a module {module} is installed already; choose another name")
