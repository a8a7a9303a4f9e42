"""One module for each command. Each has a Typer `app` and imports heavy libraries only when it runs."""
