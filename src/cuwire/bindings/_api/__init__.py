"""Generated descriptions of the C libraries. docs/generator.md gives the format."""
