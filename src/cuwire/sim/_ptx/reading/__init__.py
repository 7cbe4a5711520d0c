"""From the text of PTX to functions made of basic blocks. Nothing here knows what an instruction does."""
