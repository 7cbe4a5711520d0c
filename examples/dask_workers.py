"""Compiles a kernel once, and runs it on Dask worker processes that have one device each."""

import os

import dask
import numpy as np
from distributed import Client, LocalCluster

import cuwire
from cuwire.core import Device, Kernel

SOURCE = """
// Counts the steps that each number from `first` on takes to reach 1, by halving or by tripling and adding one.
extern "C" __global__ void collatz(long long first, int* steps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int count = 0;
    for (long long x = first + i; x != 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[i] = count;
}"""
CHUNK, CHUNKS = 2_500, 4


def longest(kernel: Kernel, first: int) -> tuple[int, int, str]:
    """Runs on a worker. The kernel arrives pickled, and is compiled again only for another kind of device."""
    with Device(int(os.environ["WORKER_DEVICE"])) as device:
        steps = cuwire.empty(CHUNK, np.int32)
        kernel[-(-CHUNK // 256), 256](first, steps, CHUNK)
        counts = steps.to_numpy()
    return int(counts.max()), first + int(counts.argmax()), f"process {os.getpid()} on device {device.device_id}"


def assign(device: int) -> None:
    os.environ["WORKER_DEVICE"] = str(device)


def main() -> None:
    if not cuwire.is_available():
        print("There is no GPU, so this runs on two simulated ones.")
        cuwire.sim.enable(devices=2)  # the workers inherit it
    devices = Device.get_all_devices()
    print("Running on", ", ".join(device.name for device in devices))
    kernel = cuwire.compile(SOURCE).collatz

    # Dask's profiler reads other threads' frames as they run, which is not safe in a free-threaded Python.
    dask.config.set({"distributed.worker.profile.enabled": False})
    # Dask starts its workers with "spawn", as CUDA needs. For a cluster that exists, give Client its address instead.
    cluster = LocalCluster(
        n_workers=len(devices),
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        heartbeat_interval="1 minute",  # Dask logs an error for one that is under way when the cluster closes
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # it serves health checks even with no dashboard
    )
    with cluster, Client(cluster) as client:
        workers = sorted(client.nthreads())
        for worker, device in zip(workers, devices, strict=True):
            client.run(assign, device.device_id, workers=[worker])
        tasks = [
            client.submit(longest, kernel, 1 + chunk * CHUNK, workers=[workers[chunk % len(workers)]])
            for chunk in range(CHUNKS)
        ]
        results = client.gather(tasks)

    for steps, number, where in results:
        print(f"{number:>5} takes {steps} steps, found by {where}")
    steps, number, _ = max(results)
    assert (number, steps) == (6171, 261)
    print(f"Up to {CHUNK * CHUNKS:,}, the longest way is that of {number}.")


if __name__ == "__main__":
    main()
