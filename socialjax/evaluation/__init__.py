"""Benchmark scores, analyses and intervals."""
