/* A libcuda.so.1 that hands out the simulator's functions, so that NVIDIA's packages can run on it. */

int (*simulated_get_proc_address)(const char*, void**, int, unsigned long long, int*);

int cuGetProcAddress_v2(const char* name, void** address, int version, unsigned long long flags, int* found) {
    return simulated_get_proc_address(name, address, version, flags, found);
}
