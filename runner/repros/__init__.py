"""Adapt a repro's shell command to the machine that runs it."""
