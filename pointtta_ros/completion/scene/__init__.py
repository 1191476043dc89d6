"""From a whole scan to its objects: support, clusters, tracks."""
