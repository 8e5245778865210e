"""The notation for a measured value and its error."""

import math

import numpy as np


def with_error(value: float, error: float) -> str:
    """Return a value with its error in the last digits: 3.46 ± 0.08 is "3.46(8)".

    An error that begins with a 1 gets two digits, and an unknown error is shown as "(?)".
    """
    if isinstance(value, np.ndarray):
        return "array " + "×".join(str(length) for length in value.shape)
    if not math.isfinite(value):
        return "-"
    if not math.isfinite(error) or error <= 0:
        return f"{value:.6g}(?)"
    power = math.floor(math.log10(max(abs(value), error)))
    if power <= -3 or power >= 6:
        return f"{with_error(value / 10.0**power, error / 10.0**power)}e{power}"
    # Errors from 1.95 upwards round to 2 or more, and get one digit.
    decimals = max(0, -math.floor(math.log10(error / 1.95)))
    return f"{value:.{decimals}f}({round(error * 10**decimals)})"
