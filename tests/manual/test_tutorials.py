"""Each tutorial is followed as a reader would: its files are saved, and its commands are run."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

TUTORIALS = sorted((Path(__file__).parents[2] / "docs" / "tutorials").glob("*.md"))
#: A fenced block, with the line of prose that comes before it.
BLOCK = re.compile(r"([^\n]*)\n\n```(\w+)\n(.*?)```$", re.DOTALL | re.MULTILINE)
#: The prose before a file ends in this way: "Save this as `name`:".
FILE_NAME = re.compile(r"`([\w./-]+\.\w+)`:$")
PICTURE = re.compile(r"!\[.*?\]\((.*?)\)")


def words_in(text):
    """The words of an output. Its numbers are left out, since many of them come from a clock."""
    return set(re.findall(r"[A-Za-z][A-Za-z_-]+[A-Za-z]", text))


def run_commands(commands):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-e", "-c", commands],
        env={**os.environ, "PATH": path, "COLUMNS": "100"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, f"{commands}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_runs_and_prints_what_it_shows(page):
    text = page.read_text(encoding="utf-8")
    blocks = BLOCK.findall(text)
    assert 2 * len(blocks) == text.count("```")

    output = ""
    for prose, language, content in blocks:
        if language == "sh":
            output = run_commands(content)
        elif language == "text":
            assert words_in(content) - words_in(output) == set(), output
        else:
            Path(FILE_NAME.search(prose)[1]).write_text(content, encoding="utf-8")

    pictures = PICTURE.findall(text)
    assert pictures
    for picture in pictures:
        assert any(Path().rglob(picture)), f"the commands do not draw {picture}"
