"""95% intervals for shares."""

from math import hypot, sqrt

Z_95 = 1.959963984540054


def wilson(share: float, size: float) -> tuple[float, float]:
    pad = Z_95**2 / size
    centre = (share + pad / 2) / (1 + pad)
    reach = sqrt(pad * share * (1 - share) + pad**2 / 4) / (1 + pad)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def newcombe(share: float, size: int, other: float, other_size: int) -> tuple[float, float]:
    """For `share - other`, of two independent samples. Unlike the textbook one, it holds at 0% and 100%."""
    (low, high), (other_low, other_high) = wilson(share, size), wilson(other, other_size)
    difference = share - other
    return difference - hypot(share - low, other_high - other), difference + hypot(
        high - share, other - other_low
    )
