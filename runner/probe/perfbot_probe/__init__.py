"""The only code of ours inside the measured process. Standard library only; internal."""
