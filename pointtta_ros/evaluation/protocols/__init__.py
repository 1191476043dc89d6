"""The two papers' protocols, on their public data sets."""
