"""What clients take from the private cuda.core._utils."""
