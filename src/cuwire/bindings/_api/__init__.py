"""Generated descriptions of the C libraries. docs/architecture.md gives the format."""
