"""Sessions: one cell at a time, with interrupts, checkpoints, and the broker through which cells reach out."""
