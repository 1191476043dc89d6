"""Following objects through a stream, and fusing their views."""
