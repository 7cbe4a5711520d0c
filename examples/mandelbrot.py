"""Draws the Mandelbrot set: python mandelbrot.py [PICTURE.png]"""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cuwire

WIDTH, HEIGHT, LIMIT = 768, 576, 200
LEFT, TOP, PIXEL = -2.25, -1.125, 1 / 256
SOURCE = r"""
__global__ void mandelbrot(int* steps, float left, float top, float pixel, int limit) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y, step = 0;
    float cx = left + column * pixel, cy = top + row * pixel, x = 0, y = 0;
    for (; step < limit && x * x + y * y <= 4; step++) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    steps[row * gridDim.x * blockDim.x + column] = step;
}"""


def escape_steps(c: complex) -> int:
    z, step = 0j, 0
    while step < LIMIT and abs(z) <= 2:
        z, step = z * z + c, step + 1
    return step


def png(pixels: NDArray[np.uint8]) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)  # 8 bits each of red, green and blue
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


if not cuwire.is_available():
    print("There is no GPU, so this runs on a simulated one.")
    cuwire.sim.enable()
print("Running on", cuwire.core.Device().name)

on_device = cuwire.empty((HEIGHT, WIDTH), np.int32)
cuwire.compile(SOURCE).mandelbrot[(WIDTH // 16, HEIGHT // 16), (16, 16)](on_device, LEFT, TOP, PIXEL, LIMIT)
steps = on_device.to_numpy()

# On the set's edge, rounding decides a count, so a few samples may differ from Python's.
samples = [(row, column) for row in range(0, HEIGHT, 17) for column in range(0, WIDTH, 17)]
agreeing = sum(steps[y, x] == escape_steps(complex(LEFT + x * PIXEL, TOP + y * PIXEL)) for y, x in samples)
assert agreeing > 0.99 * len(samples), f"only {agreeing} of {len(samples)} samples are right"

brightness = np.log1p(steps % LIMIT) / np.log(LIMIT)  # the set itself is black
path = Path(sys.argv[1] if len(sys.argv) > 1 else "mandelbrot.png")
path.write_bytes(png((255 * brightness[..., None] ** [1.6, 1.9, 0.9]).astype(np.uint8)))
print("Wrote", path.resolve())
