"""A kernel as a job: its source, its knobs and its launches."""
