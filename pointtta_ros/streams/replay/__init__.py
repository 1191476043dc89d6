"""Bags and files through the nodes' own per-frame code."""
