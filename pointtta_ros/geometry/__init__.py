"""Transforms, voxels, neighbours and ray casts: the only home of Numba and Triton kernels."""
