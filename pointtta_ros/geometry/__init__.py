"""Transforms, voxels, neighbours and ray casts, as Numba and Triton kernels."""

import os

# OpenMP is what torch uses too. Numba would try TBB first, and warn about the old copy that Open3D brings.
os.environ.setdefault("NUMBA_THREADING_LAYER_PRIORITY", "omp tbb workqueue")
