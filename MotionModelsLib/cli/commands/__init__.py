"""One module per command, each with register(commands). Heavy imports wait until a command runs."""
