"""Reading a model's file.

A file with a signature names its own form, and `FORMATS` maps each signature to a reader. Any other
file is bare columns, which are read as the user's `form` says. Extensions say too little to go by.

To add a form, write a module with a function from a `ModelFile` to a `Listing`, and add a row to
`FORMATS`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from bmexplore.errors import InputError
from bmexplore.model.formats.bqpjson import read_bqpjson
from bmexplore.model.formats.cnf import is_headerless_wcnf, read_cnf, read_headerless_wcnf
from bmexplore.model.formats.dimacs_graph import read_dimacs_graph
from bmexplore.model.formats.dimod_bqm import read_dimod_bqm
from bmexplore.model.formats.dimod_json import read_dimod_json
from bmexplore.model.formats.edge_list import read_edge_list
from bmexplore.model.formats.matrix_market import read_matrix_market
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.formats.numpy_matrix import read_numpy_matrix
from bmexplore.model.formats.qbsolv import read_qbsolv
from bmexplore.model.formats.signatures import (
    Signature,
    bytes_begin,
    is_dict,
    is_list,
    json_with_key,
    problem_line,
    text_begins,
    top_line_begins,
)
from bmexplore.model.formats.term_dict import read_term_dict
from bmexplore.model.formats.term_list import read_term_list
from bmexplore.model.formats.text_matrix import read_text_matrix
from bmexplore.model.formats.uai import read_uai
from bmexplore.model.listing import Listing

Reader = Callable[[ModelFile], Listing]


@dataclass(frozen=True)
class Format:
    """A kind of file that is known by its signature, and can be read."""

    name: str
    signature: Signature
    read: Reader
    #: The one value of `form` that does not contradict the signature, if there is any.
    form: str | None = None


@dataclass(frozen=True)
class Unreadable:
    """A kind of file that users bring by mistake. `advice` says what to do about it."""

    name: str
    signature: Signature
    advice: str


_UNPACK = "unpack it first"
_EXPORT = "save the terms or the matrix as text, or with numpy.save"

#: The first row whose signature matches decides. Binary files come first, because the signatures
#: of text refuse a file that is not UTF-8.
FORMATS: list[Format | Unreadable] = [
    Format("a NumPy file", bytes_begin(rb"\x93NUMPY|PK\x03\x04"), read_numpy_matrix, "matrix"),
    Format("a dimod model", bytes_begin(rb"DIMODBQM"), read_dimod_bqm),
    Unreadable(
        "a constrained, discrete or general quadratic model of dimod's",
        bytes_begin(rb"DIMOD[CD]?QM"),
        "convert it to a BinaryQuadraticModel",
    ),
    Unreadable("compressed with gzip", bytes_begin(rb"\x1f\x8b"), _UNPACK),
    Unreadable("compressed with bzip2", bytes_begin(rb"BZh[1-9]1AY&SY"), _UNPACK),
    Unreadable("compressed with xz", bytes_begin(rb"\xfd7zXZ"), _UNPACK),
    Unreadable("compressed with zstd", bytes_begin(rb"\x28\xb5\x2f\xfd"), _UNPACK),
    Unreadable("a 7z or RAR archive", bytes_begin(rb"7z\xbc\xaf|Rar!\x1a"), _UNPACK),
    Unreadable("a tar archive", bytes_begin(rb".{256}\x00ustar"), _UNPACK),
    Unreadable("a pickle, which could run code", bytes_begin(rb"\x80[\x02-\x05]"), _EXPORT),
    Unreadable("an HDF5 or MATLAB file", bytes_begin(rb"\x89HDF|MATLAB \S+ MAT-file"), _EXPORT),
    Unreadable("an Excel workbook", bytes_begin(rb"\xd0\xcf\x11\xe0"), _EXPORT),
    Unreadable(
        "a Git LFS pointer, not the file itself",
        text_begins(r"version https://\S*(git-lfs|hawser)"),
        "fetch the file with `git lfs pull`",
    ),
    Unreadable(
        "an HTML page",
        text_begins(r"(?i)<(!doctype\s+html|!--|html[\s>]|head>|body[\s>])"),
        "download the raw file, not the page that shows it",
    ),
    Unreadable(
        "an XML, GML or Pajek file",
        text_begins(r"(?i)<\?xml|<graphml|graph\s*\[|\*vertices\s"),
        "if it holds a graph, read it with networkx and use Hamiltonian.from_networkx",
    ),
    Format("a UAI file", text_begins(r"(MARKOV|BAYES)\s+\d"), read_uai),
    Format(
        "a Matrix Market file",
        top_line_begins(r"(?i:%+MatrixMarket)"),
        read_matrix_market,
        "matrix",
    ),
    Format("a qbsolv file", top_line_begins(r"p[ \t,;]+qubo\b"), read_qbsolv, "terms"),
    Format("a DIMACS graph", problem_line("edges?|col|sp"), read_dimacs_graph, "edges"),
    Format("a DIMACS formula", problem_line("w?cnf"), read_cnf),
    Format("a WCNF formula", is_headerless_wcnf, read_headerless_wcnf),
    Unreadable(
        "a DIMACS file of a kind that is not read",
        problem_line(r"[a-z]{2,}\+?(?=[ \t]+[0-9]+[ \t]+[0-9]+\s)"),
        "the kinds that are read are edge, edges, col, sp, cnf, wcnf and qubo",
    ),
    Format("a dimod COO file", text_begins(r"#\s*vartype\s*[:=]"), read_term_list, "terms"),
    Format("a dimod JSON file", json_with_key("variable_labels"), read_dimod_json),
    Format("a bqpjson file", json_with_key("variable_domain"), read_bqpjson),
    Format("a dict of terms", is_dict, read_term_dict, "terms"),
    Unreadable(
        "a JSON or Python list or tuple", is_list, 'write a dict of terms, as in {"(0, 1)": 0.5}'
    ),
]

#: The reader of a file of bare columns, for each value of `form`.
BARE_FORMS: dict[str, Reader] = {
    "terms": read_term_list,
    "edges": read_edge_list,
    "matrix": read_text_matrix,
}


def read_listing(file: ModelFile) -> Listing:
    """Return the terms in a file, read as its signature or else the user's `form` says."""
    for kind in FORMATS:
        if not kind.signature(file):
            continue
        if isinstance(kind, Unreadable):
            raise InputError(f"it is {kind.name}; {kind.advice}")
        if file.form not in (None, kind.form):
            raise InputError(f"it is {kind.name}, so its form is not {file.form}; leave form out")
        return kind.read(file)
    return BARE_FORMS[file.form or "terms"](file)
