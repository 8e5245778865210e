"""The fingerprint of a plugin class's code.

A class in a file or a package is known by the text of those files, and of the user's own modules
that they import. A class in a script or a notebook is known by its own definition and by what that
refers to, because the rest of the script, such as the number of trials, may change freely.

No fingerprint holds a path, or any of bmexplore's own code. Folders store fingerprints, so a change
to how they are worked out needs a new folder format.
"""

import weakref

from bmexplore.errors import InputError
from bmexplore.storage.file_digests import files_digest, is_in_script, is_plugin_code, text_digest
from bmexplore.storage.script_classes import definition_text, function_text

#: The digest of each class's files when this process first looked at them.
_first_seen: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def source_digest(plugin_class: type) -> str | None:
    """Return a hash of the code of a class and its base classes, or None if all is built in.

    Raises:
        InputError: If the class's files were edited after this process imported them. The results
            of the old code would otherwise be stored under the fingerprint of the new code.
    """
    descriptions = []
    for base in plugin_class.__mro__:
        if not is_plugin_code(base):
            continue
        if not is_in_script(base):
            descriptions.append(_unedited_files_digest(base))
        # A class that a function makes may also depend on that function's arguments.
        if is_in_script(base) or "<locals>" in base.__qualname__:
            descriptions.append(definition_text(base))
    return text_digest(descriptions) if descriptions else None


def function_digest(function: object) -> str:
    """Return a hash of a user's function, or of an object that holds functions."""
    return text_digest([function_text(function)])


def _unedited_files_digest(plugin_class: type) -> str:
    digest = files_digest(plugin_class.__module__)
    if _first_seen.setdefault(plugin_class, digest) != digest:
        raise InputError(
            f"the source of {plugin_class.__name__} has changed since Python imported it; "
            "reload its module, or start Python anew"
        )
    return digest
