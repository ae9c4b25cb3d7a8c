"""Example cluster files for `igl launch`. This package holds data only."""
