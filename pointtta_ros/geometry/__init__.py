"""Transforms, voxels, neighbours and ray casts, as Numba and Triton kernels."""
