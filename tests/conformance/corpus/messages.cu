// Kernels whose result is text.

extern "C" __global__ void formats(int i, long long w, float f, double d) {
    printf("no arguments, 100%%\n");
    printf("%d %i %u %x %X %o %c|\n", -i, i, -i, i * 1000, -i, i, 'A' + i % 26);
    printf("[%6d] [%-6d] [%06d] [%+d] [% d] [%.4d] [%#x] [%#o]\n", i, i, -i, i, i, i, i, i);
    printf("%hd %hu %ld %lu %lld %llu %llx\n", short(-i), (unsigned short)-i, long(w), (unsigned long)w, w, w, w);
    printf("%f %.2f %10.3f %-10.1f| %+.0f %#.0f %08.2f\n", f, f, f, f, f, f, -f);
    printf("%e %.3E %g %G %g %.17g %lf\n", d, d, d, d * 1e-10, 100000.0 * f, d, d);
    printf("%a %.2A\n", f, d);
    printf("%f %f %e %g %f\n", f / 0.0f, -f / 0.0f, d * 0, -d * 0, __longlong_as_double(0x7ff8000000000000));
    printf("%s [%8s] [%-8s] [%.3s] [%3c]\n", "text", "right", "left", "truncated", 'x');
    printf("%p %p\n", reinterpret_cast<void*>(0x1234abcd00), nullptr);
    printf("%c %lld %d %f %hd %s\n", 'm', w, i, f, short(7), "mixed sizes");
    int parsed = printf("%d %d %d ", 1, 2, 3), none = printf("and no newline ");
    printf("returned %d and %d\n", parsed, none);
}

extern "C" __global__ void many_threads() {
    int t = threadIdx.x;
    if (t % 13 == 0) printf("block %d, thread %2d: %s\n", blockIdx.x, t, t % 2 ? "odd" : "even");
}

extern "C" __global__ void failing_assert(int limit) {
    int id = blockIdx.x * 100 + threadIdx.y * 10 + threadIdx.x;
    assert(id < limit && "too far");
}
