"""The `igl` command. Each subcommand is the `command` of one module here."""
