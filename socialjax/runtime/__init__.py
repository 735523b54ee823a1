"""Mesh, run folder, checkpoints, metrics and the cached HTTP client."""
