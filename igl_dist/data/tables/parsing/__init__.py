"""From each format of file to a `Table`."""
