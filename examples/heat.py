"""Runs the kernels of heat.cu, a program for nvcc with its own main(), without changing the file."""

from pathlib import Path

import numpy as np

import cuwire

if not cuwire.is_available():
    print("There is no GPU, so this runs on a simulated one.")
    cuwire.sim.enable()
print("Running on", cuwire.core.Device().name)

module = cuwire.compile(Path(__file__).with_name("heat.cu"))
n, steps = 65, 200
now, following = cuwire.empty(n, np.float32), cuwire.empty(n, np.float32)
module.warm[1, 128](now, n)
step = module["step<float>"][1, 128]
for _ in range(steps):
    step(now, following, n)
    now, following = following, now

# A sine keeps its shape, and each step shrinks it by the same factor.
angle = np.pi / (n - 1)
rod = now.to_numpy()
np.testing.assert_allclose(rod, np.cos(angle / 2) ** (2 * steps) * np.sin(angle * np.arange(n)), atol=1e-5)
print(f"The middle of the rod has cooled to {rod.max():.4f}, as the closed form says.")
