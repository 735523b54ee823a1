"""Stored rollouts under another reward."""
