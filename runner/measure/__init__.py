"""Runs, their metrics, and the verdict on them."""
