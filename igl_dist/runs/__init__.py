"""The run folder: what a job writes, and its reader."""
