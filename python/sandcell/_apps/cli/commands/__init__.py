"""The subcommands. Each module has `add_arguments(parser)`, and `main(options, console)`, which
returns the exit status. Its docstring, after the first line, ends its `--help`."""
