"""Node arithmetic, graphs and the model file. NumPy only."""
