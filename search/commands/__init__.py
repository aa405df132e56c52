"""One module for each subcommand of `cptree`, each with a click `command`."""
