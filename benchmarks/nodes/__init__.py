"""Driving a node in its own process over DDS."""
