"""One module per `newsjury` command, with `add_arguments(parser)` and `run(args)`. `cli.COMMANDS` lists them."""
