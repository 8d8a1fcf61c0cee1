/* Preloaded to shift the wall clock by REPLAYBOX_CLOCK_SHIFT nanoseconds.
 *
 * Monotonic clocks and file times are left alone. A deadline that a program worked out from the
 * shifted clock is shifted back before the kernel sees it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define BILLION 1000000000LL
#define REAL(name) ({ static __typeof__(name) *real; real ?: (real = dlsym(RTLD_NEXT, #name)); })

typedef const struct timespec *deadline;
static long long shift;

/* Not getenv: bash replaces it with one that knows nothing this early. */
__attribute__((constructor)) static void read_shift(void) {
    static const char name[] = "REPLAYBOX_CLOCK_SHIFT=";
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, name, sizeof name - 1)) shift = atoll(*entry + sizeof name - 1);
}

static struct timespec moved(struct timespec at, long long by) {
    long long nanos = at.tv_nsec + by % BILLION + BILLION;
    time_t seconds;
    if (__builtin_add_overflow(at.tv_sec, by / BILLION + nanos / BILLION - 1, &seconds)) return at;
    return (struct timespec){seconds, nanos % BILLION};
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = REAL(clock_gettime)(clock, now);
    if (!failed && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        *now = moved(*now, shift);
    return failed;
}

int gettimeofday(struct timeval *restrict out, void *restrict zone) {
    struct timespec now;
    if (zone) memset(zone, 0, sizeof(struct timezone));
    clock_gettime(CLOCK_REALTIME, &now);
    *out = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return out ? *out = now.tv_sec : now.tv_sec;
}

#define BACK(wall, at) ((wall) ? (struct timespec[]){moved(*(at), -shift)} : (at))

int clock_nanosleep(clockid_t clock, int flags, deadline at, struct timespec *left) {
    int wall = clock == CLOCK_REALTIME && flags & TIMER_ABSTIME;
    return REAL(clock_nanosleep)(clock, flags, BACK(wall, at), left);
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, deadline at) {
    int wall = !(cond->__data.__wrefs & 2); /* glibc's flag for a monotonic condition */
    return REAL(pthread_cond_timedwait)(cond, mutex, BACK(wall, at));
}

int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                           deadline at) {
    return REAL(pthread_cond_clockwait)(cond, mutex, clock, BACK(clock == CLOCK_REALTIME, at));
}

int pthread_mutex_timedlock(pthread_mutex_t *mutex, deadline at) {
    return REAL(pthread_mutex_timedlock)(mutex, BACK(1, at));
}

int sem_timedwait(sem_t *semaphore, deadline at) {
    return REAL(sem_timedwait)(semaphore, BACK(1, at));
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, deadline at) {
    return REAL(sem_clockwait)(semaphore, clock, BACK(clock == CLOCK_REALTIME, at));
}
