"""Refusing work that cannot fit in memory, before it begins."""

import psutil

from bmexplore.errors import InputError

#: Less than this is not worth asking the system about.
_SMALL = 2**27


def require_memory(estimate: float, what: str, advice: str) -> None:
    """`estimate` is in bytes, beyond what is in use now."""
    if estimate > _SMALL and estimate > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{what} would need about {estimate / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} GiB are free; {advice}"
        )
