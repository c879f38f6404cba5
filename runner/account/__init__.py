"""Where the time of a timed region went, worked out from what the probe recorded."""
