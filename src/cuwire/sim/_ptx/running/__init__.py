"""What the executor asks of Python while a kernel runs: memory, the driver's functions, and the words of a finding."""
