"""From views of sound maps to a frame of rises and falls."""
