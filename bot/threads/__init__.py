"""From a thread to a repro and what to compare."""
