"""Explain why a number changed."""
