"""Writing a new plugin package from the templates beside this file."""

import importlib.util
import re
from pathlib import Path

import jinja2

from bmexplore.errors import InputError
from bmexplore.registry import Registry
from bmexplore.storage.files import FORMAT, check_new_files


def write_plugin(folder: Path) -> None:
    name = folder.name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or len(name) > 60:
        raise InputError(
            f"{name!r:.80} will not do for a package: begin with a letter, and use up to 60 "
            "letters and digits, with single - or _ between them"
        )
    check_new_files(folder)
    module, registry = f"bmexplore_{name.lower().replace('-', '_')}", Registry()
    for kind in ("feature set", "algorithm"):
        if name in registry.classes[kind]:
            raise InputError(f"{registry.sources[kind, name]} already has the {kind} {name!r}")
    if importlib.util.find_spec(module):
        raise InputError(f"a module {module} is installed already; choose another name")
    title = "".join(word.capitalize() for word in re.split("[-_]", name)) + "Features"
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), keep_trailing_newline=True
    )
    folder.mkdir()
    for template, file in {
        "plugin": f"{module}.py",
        "test": f"test_{module}.py",
        "pyproject": "pyproject.toml",
        "study": "study.toml",
        "readme": "README.md",
    }.items():
        page = pages.get_template(f"{template}.jinja")
        text = page.render(name=name, module=module, title=title, format=FORMAT)
        (folder / file).write_text(text, encoding="utf-8")
