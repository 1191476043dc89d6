"""Which points a segmenter's labels give to the organ."""

import numpy as np


def is_organ(labels: np.ndarray, organ_label: int) -> np.ndarray:
    return labels > 0 if organ_label < 0 else labels == organ_label
