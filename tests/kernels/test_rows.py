import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bmexplore.kernels.rows import RowIndex


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_rows_are_found_in_any_order_of_their_sites(seed, width):
    rng = np.random.default_rng(seed)
    rows, wanted = rng.random((2, 40, 7)).argsort()[..., :width].astype(np.uint32)
    keys = [*map(frozenset, rows.tolist())]
    index = RowIndex.of(np.ascontiguousarray(rows))
    expected = [keys.index(key) if key in keys else -1 for key in map(frozenset, wanted.tolist())]
    assert index.find(wanted).tolist() == expected
    repeats = [(row, keys.index(key)) for row, key in enumerate(keys) if keys.index(key) < row]
    assert [*zip(*index.repeats(), strict=True)] == repeats
