"""The backbones and their heads."""
