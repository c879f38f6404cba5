"""Make runs of a repro, and record them so that an interrupted job can go on."""
