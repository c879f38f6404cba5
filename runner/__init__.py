"""The machine's side: a job in, a report out. Internal."""
