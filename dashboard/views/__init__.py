"""The views. Each builds its part of the page from a `Page`."""
