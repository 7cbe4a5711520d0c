"""RMM allocates, pools and copies. It calls the runtime through the capsules of cyruntime."""

import numpy as np
import rmm

data = np.arange(1 << 16, dtype=np.uint32).view(np.uint8)
counting = rmm.mr.StatisticsResourceAdaptor(rmm.mr.CudaMemoryResource())
rmm.mr.set_current_device_resource(rmm.mr.PoolMemoryResource(counting, initial_pool_size=1 << 22))
for _ in range(3):
    first = rmm.DeviceBuffer.to_device(data)
    second = rmm.DeviceBuffer(size=data.size)
    second.copy_from_device(first)
    assert np.array_equal(second.copy_to_host(), data)
assert counting.allocation_counts.total_count == 1
print("pooled and copied")
