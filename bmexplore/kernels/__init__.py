"""Compiled loops that the models and both engines share.

An engine keeps its own kernels in its own package, in files named `kernel_*.py`. All kernels
follow three conventions:

- A kernel allocates nothing. Its caller passes every array, scratch space included.
- An index in an inner loop is unsigned (`np.uintp`, `np.uint32`). For a signed index, numba adds a
  test for negative values to every read.
- A `np.uint64` is combined only with other `np.uint64` values, because numba changes its type when
  it meets a plain integer.
"""
