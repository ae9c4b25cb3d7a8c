"""From the files of a folder to the numbers that the views show."""
