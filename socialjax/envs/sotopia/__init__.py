"""Conversations by the rules of SOTOPIA (Zhou et al. 2024, arXiv 2310.11667), which a judge scores."""
