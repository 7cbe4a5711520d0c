/* A libcuda.so.1 that hands out the simulator's functions, so that NVIDIA's packages can run on it.
 *
 * Their destructors call the driver while a Python exception is pending, which a function written in Python can't bear.
 * So each function is handed out behind a relay that sets the exception aside.
 */

int PyGILState_Ensure(void);
void PyGILState_Release(int);
void PyErr_Fetch(void**, void**, void**);
void PyErr_Restore(void*, void*, void*);

int (*simulated_get_proc_address)(const char*, void**, int, unsigned long long, int*);

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l, \
    long m, long n, long o, long p
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p
typedef int (*Function)(PARAMETERS);

static Function targets[1000];
static int count;

static __attribute__((noinline)) int relay(PARAMETERS, int index) {
    void *type, *value, *traceback;
    int state = PyGILState_Ensure();
    PyErr_Fetch(&type, &value, &traceback);
    int status = targets[index](ARGUMENTS);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(state);
    return status;
}

/* X(1000) to X(1999) */
#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define HUNDRED(X, n) TEN(X, n##0) TEN(X, n##1) TEN(X, n##2) TEN(X, n##3) TEN(X, n##4) TEN(X, n##5) TEN(X, n##6) \
    TEN(X, n##7) TEN(X, n##8) TEN(X, n##9)
#define EACH(X) HUNDRED(X, 10) HUNDRED(X, 11) HUNDRED(X, 12) HUNDRED(X, 13) HUNDRED(X, 14) HUNDRED(X, 15) \
    HUNDRED(X, 16) HUNDRED(X, 17) HUNDRED(X, 18) HUNDRED(X, 19)
#define DEFINE(number) static int relay_##number(PARAMETERS) { return relay(ARGUMENTS, number - 1000); }
#define NAME(number) relay_##number,

EACH(DEFINE)
static const Function relays[] = {EACH(NAME)};

int cuGetProcAddress_v2(const char* name, void** address, int version, unsigned long long flags, int* found) {
    int status = simulated_get_proc_address(name, address, version, flags, found);
    if (status == 0 && *address && count < 1000) {
        targets[count] = (Function)*address;
        *address = relays[count++];
    }
    return status;
}
