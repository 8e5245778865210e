"""All that the other packages need for reading and writing single files, in one place."""

from bmexplore.storage.algorithm_files import algorithm_text, moves_text, read_algorithm
from bmexplore.storage.formats import FOLDER_FORMAT, FORMAT, check_format, read_json
from bmexplore.storage.study_files import (
    PlotKind,
    RunOptions,
    SearchOptions,
    Seed,
    StudyFile,
    read_study,
)
from bmexplore.storage.writing import check_new_files, write_text, written_aside

__all__ = [
    "FOLDER_FORMAT",
    "FORMAT",
    "PlotKind",
    "RunOptions",
    "SearchOptions",
    "Seed",
    "StudyFile",
    "algorithm_text",
    "check_format",
    "check_new_files",
    "moves_text",
    "read_algorithm",
    "read_json",
    "read_study",
    "write_text",
    "written_aside",
]
