"""Telling a late cloud from a bag that starts again."""

MOST_LATENESS_S = 0.5


def jumped_back(stamp_s: float, newest_s: float) -> bool:
    return stamp_s < newest_s - MOST_LATENESS_S
