/* The threads that move a transfer's pieces between its ring and the caller's memory or file.
 *
 * They call neither Python nor the driver. The caller's thread does both, and moves pieces too, so a transfer also
 * finishes with no thread at all. Piece i lies in slot i % slots of the ring.
 */
#pragma once
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#define MAX_SLOTS 128
#define FILE_ENDED (-1)    /* in place of an errno */
#define PATIENCE_NS 200000 /* how long a thread spins for a piece before it sleeps: waking it is slow */

typedef struct Job {
    char *ring, *host; /* `host` is null for a file */
    int file, upward, bypasses_cache;
    int seats; /* how many threads may help */
    int64_t file_offset, size, piece_size, pieces, slots;

    struct Job *next;
    atomic_int called, seated; /* threads that are asked to help, and that do */
    atomic_int error;
    _Atomic int64_t claimed, allowed;  /* pieces from `claimed` up to `allowed` are there to take */
    _Atomic int64_t moved[MAX_SLOTS]; /* one more than the last piece that is done in each slot */
} Job;

static struct {
    atomic_flag lock; /* of `jobs`, and of taking a seat */
    Job *jobs;
    atomic_int bell; /* a futex, which wakes many threads at once far sooner than a condition variable does */
    pthread_mutex_t hiring;
    int threads;
} crew = {ATOMIC_FLAG_INIT, NULL, 0, PTHREAD_MUTEX_INITIALIZER, 0};

static inline int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

/* For spinning. sched_yield() could give the core away for a whole time slice. */
static inline void relax(void) {
#if defined(__x86_64__)
    _mm_pause();
#else
    __asm__ volatile("yield");
#endif
}

/* For a wait that is short, unless the other thread has lost its core or is reading a disk. */
static inline void wait_since(int64_t start) {
    if (now_ns() - start < PATIENCE_NS) relax();
    else usleep(100);
}

static inline void lock_crew(void) {
    for (int64_t start = now_ns(); atomic_flag_test_and_set(&crew.lock);) wait_since(start);
}

static inline void unlock_crew(void) { atomic_flag_clear(&crew.lock); }

/* An ordinary store first reads its cache line from memory. glibc avoids that only for far larger copies. */
static void copy_past_cache(char *to, const char *from, size_t size) {
#if defined(__x86_64__)
    size_t head = -(uintptr_t)to & 63;
    if (head < size) {
        memcpy(to, from, head);
        for (to += head, from += head, size -= head; size >= 64; to += 64, from += 64, size -= 64) {
            __builtin_prefetch(from + 1024, 0, 2);
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) _mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((const __m128i *)from + i));
        }
        _mm_sfence();
    }
#endif
    memcpy(to, from, size);
}

/* Returns 0, an errno or FILE_ENDED. */
static int move_with_file(const Job *job, char *slot, int64_t position, int64_t size) {
    while (size) {
        ssize_t count = job->upward ? pread(job->file, slot, size, position) : pwrite(job->file, slot, size, position);
        if (count == 0) return job->upward ? FILE_ENDED : ENOSPC;
        if (count < 0 && errno != EINTR) return errno;
        if (count > 0) slot += count, position += count, size -= count;
    }
    return 0;
}

/* Moves one piece, and says whether there was one. */
static int job_step(Job *job) {
    int64_t piece = job->claimed;
    do {
        if (piece >= job->allowed || job->error) return 0;
    } while (!atomic_compare_exchange_weak(&job->claimed, &piece, piece + 1));

    int64_t start = piece * job->piece_size, left = job->size - start;
    int64_t size = left < job->piece_size ? left : job->piece_size;
    char *slot = job->ring + piece % job->slots * job->piece_size;
    if (job->host) {
        char *to = job->upward ? slot : job->host + start, *from = job->upward ? job->host + start : slot;
        if (job->bypasses_cache) copy_past_cache(to, from, size);
        else memcpy(to, from, size);
    } else {
        int error = move_with_file(job, slot, job->file_offset + start, size);
        if (error) {
            job->error = error;
            return 0;
        }
    }
    job->moved[piece % job->slots] = piece + 1;
    return 1;
}

/* How many pieces are done with no gap among them, given that the first `known` are. */
static inline int64_t job_moved(Job *job, int64_t known) {
    while (job->moved[known % job->slots] == known + 1) known++;
    return known;
}

/* Only the caller's thread does this. Threads that are busy with other jobs come when they have done. */
static void call_for_help(Job *job) {
    int called = job->called, missing = job->seats - called - job->seated;
    if (missing <= 0) return;
    job->called += missing;
    crew.bell++;
    syscall(SYS_futex, &crew.bell, FUTEX_WAKE_PRIVATE, missing, NULL, NULL, 0);
}

static inline void job_allow(Job *job, int64_t pieces) {
    if (pieces > job->allowed) job->allowed = pieces;
    if (job->allowed - job->claimed > 1) call_for_help(job);
}

/* In the job with the least help, of those that have called for some. */
static Job *take_seat(void) {
    Job *found = NULL;
    lock_crew();
    for (Job *job = crew.jobs; job; job = job->next)
        if (job->called && (!found || job->seated < found->seated)) found = job;
    if (found) {
        found->seated++;
        found->called--;
    }
    unlock_crew();
    return found;
}

static void *serve(void *unused) {
    for (;;) {
        int bell = crew.bell;
        Job *job = take_seat();
        if (!job) {
            syscall(SYS_futex, &crew.bell, FUTEX_WAIT_PRIVATE, bell, NULL, NULL, 0);
            continue;
        }
        for (int64_t busy = now_ns(); job->claimed < job->pieces && now_ns() - busy < PATIENCE_NS;) {
            if (job_step(job)) busy = now_ns();
            else relax();
        }
        job->seated--;
    }
    return unused;
}

/* Starts those that are missing, and returns how many of them there are. They last as long as the process.
 * A forked child has none of them, and never gets here if its parent did: CUDA fails it first. */
static int hire(int wanted) {
    pthread_mutex_lock(&crew.hiring);
    if (crew.threads < wanted) {
        sigset_t blocked, before;
        sigfillset(&blocked); /* signals are for Python's threads, but a fault is for whoever made it */
        sigdelset(&blocked, SIGSEGV);
        sigdelset(&blocked, SIGBUS);
        pthread_sigmask(SIG_SETMASK, &blocked, &before);
        for (pthread_t thread; crew.threads < wanted && !pthread_create(&thread, NULL, serve, NULL); crew.threads++) {
            pthread_setname_np(thread, "cuwire-copy");
            pthread_detach(thread);
        }
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    int hired = crew.threads < wanted ? crew.threads : wanted;
    pthread_mutex_unlock(&crew.hiring);
    return hired;
}

/* The job must be zeroed, but for the fields above `next`. */
static void job_open(Job *job) {
    lock_crew();
    job->next = crew.jobs;
    crew.jobs = job;
    unlock_crew();
    call_for_help(job); /* they wake while the first pieces arrive */
}

/* After this no thread touches the job, its ring, its memory or its file. */
static void job_close(Job *job) {
    job->allowed = 0;
    lock_crew();
    Job **link = &crew.jobs;
    while (*link != job) link = &(*link)->next;
    *link = job->next;
    unlock_crew();
    for (int64_t start = now_ns(); job->seated;) wait_since(start);
}

static inline int job_error(Job *job) { return job->error; }

static int usable_cores(void) {
    cpu_set_t set[8]; /* room for 8,192 */
    return sched_getaffinity(0, sizeof set, set) ? 1 : CPU_COUNT_S(sizeof set, set);
}
