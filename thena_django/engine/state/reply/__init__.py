"""What goes with a reply beside its text: sources, files and choices."""
