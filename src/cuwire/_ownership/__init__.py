"""Who owns what, and what must wait for what. It imports the bindings, never core. See docs/lifetimes.md."""
