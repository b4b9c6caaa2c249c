"""What the report and the explorer share: `sections`, and the templates and styles of blocks."""
