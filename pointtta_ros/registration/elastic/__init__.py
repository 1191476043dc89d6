"""Bending the organ to a scan, as one Gaussian posterior."""
