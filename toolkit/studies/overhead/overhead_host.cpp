// parallel-overhead on the host: overhead [n] [threads] [iterations], with SHARING set in the environment.
// overhead.py puts trace.h and overhead.h where marked, and defines TRACE.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define TK_HOST
#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline, aligned(64)))  // so that builds differ only by tracing

static long long tk_clock_ns() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static long long setting(const char* name, long long otherwise) {
  return getenv(name) ? atoll(getenv(name)) : otherwise;
}
static const unsigned long long capacity = setting("TRACE_CAPACITY", 1), period_ns = setting("TRACE_PERIOD", 20000000);
#define TRACE_CAPACITY capacity
#define TRACE_PERIOD period_ns

/* HEADERS */

enum Sharing { NONE, ATOMIC_PER_WORKER, ATOMIC_PER_ITERATION, MUTEX };
static const char* const NAMES[] = {"none", "atomic_per_worker", "atomic_per_iteration", "mutex"};

struct Worker { pthread_t thread; u64 id, own, start_ns, end_ns; };

static int n, sharing;
static u64 iterations, *buffer;
static pthread_barrier_t barrier;
alignas(128) static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
alignas(128) static u64 total;
static thread_local trace::Recorder* sampled;

static void take_sample(int) {
  if (sampled && sampled->path) sampled->record(trace::now(), period_ns, sampled->path);
}

// A timer of wall time for this thread, so that one asleep on the mutex is sampled too.
static timer_t start_sampling(trace::Recorder& recorder) {
  sampled = &recorder;
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID, event.sigev_signo = SIGPROF, event._sigev_un._tid = syscall(SYS_gettid);
  const timespec period = {time_t(period_ns / 1000000000), long(period_ns % 1000000000)};
  const itimerspec schedule = {period, period};
  timer_t timer;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &schedule, nullptr))
    perror("timer"), exit(1);
  return timer;
}

// A run is over before the kernel would spread its threads, and two on one CPU would double its time.
static void pin(u64 id) {
  cpu_set_t allowed, one = {};
  if (sched_getaffinity(0, sizeof allowed, &allowed)) return;
  for (int cpu = 0, skip = id % CPU_COUNT(&allowed); cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET(cpu, &allowed) && skip-- == 0) CPU_SET(cpu, &one);
  sched_setaffinity(0, sizeof one, &one);
}

static void* work(void* data) {
  Worker& worker = *(Worker*)data;
  trace::Recorder recorder(buffer, worker.id);
  pin(worker.id);
  pthread_barrier_wait(&barrier);
  const timer_t timer = TRACE == 2 ? start_sampling(recorder) : timer_t();
  worker.start_ns = tk_clock_ns();
  trace::Region life(recorder, trace::worker);
  u64 own = 0;
  for (u64 i = 0; i < iterations; i++) {
    u64 value;
    {
      trace::Region working(recorder, trace::task);
      value = fib(draw(n, worker.id * iterations + i));
      asm volatile("" : "+r"(value)::"memory");  // or the compiler could move the call out of its region
    }
    if (sharing == MUTEX) {
      {
        trace::Region waiting(recorder, trace::wait);
        pthread_mutex_lock(&mutex);
      }
      {
        trace::Region holding(recorder, trace::lock_held);
        total += value;
      }
      pthread_mutex_unlock(&mutex);
    } else if (sharing == ATOMIC_PER_ITERATION) {
      __atomic_fetch_add(&total, value, __ATOMIC_RELAXED);
    } else {
      own += value;
    }
  }
  if (sharing == ATOMIC_PER_WORKER) __atomic_fetch_add(&total, own, __ATOMIC_RELAXED);
  else worker.own = own;
  worker.end_ns = tk_clock_ns();
  if (TRACE == 2) timer_delete(timer), sampled = nullptr;
  return nullptr;
}

static long long argument(int count, char** values, int index, long long otherwise, long long least, long long most) {
  char* end = nullptr;
  const long long value = index < count ? strtoll(values[index], &end, 10) : otherwise;
  if ((end && (*end || end == values[index])) || value < least || value > most)
    fprintf(stderr, "argument %d must be an integer from %lld to %lld\n", index, least, most), exit(2);
  return value;
}

int main(int count, char** values) {
  const long cpus = sysconf(_SC_NPROCESSORS_ONLN);
  n = argument(count, values, 1, 10, 0, 45);
  const int threads = argument(count, values, 2, cpus < 16 ? cpus : 16, 1, 4096);
  iterations = argument(count, values, 3, 50000, 1, 1ll << 40);
  const char* const name = getenv("SHARING") ? getenv("SHARING") : NAMES[ATOMIC_PER_WORKER];
  while (strcmp(name, NAMES[sharing]))
    if (++sharing > MUTEX)
      return fprintf(stderr, "SHARING must be none, atomic_per_worker, atomic_per_iteration or mutex\n"), 2;

  const size_t buffer_bytes = TRACE ? threads * 16 * (capacity + 1) : 16;
  if (!(buffer = (u64*)malloc(buffer_bytes))) return perror("trace buffer"), 1;
  explicit_bzero(buffer, buffer_bytes);  // now, so that page faults are not timed
  if (TRACE == 2) signal(SIGPROF, take_sample);
  Worker* const workers = (Worker*)calloc(threads, sizeof(Worker));
  pthread_barrier_init(&barrier, nullptr, threads);
  for (int id = 0; id < threads; id++) {
    workers[id].id = id;
    if (pthread_create(&workers[id].thread, nullptr, work, workers + id))
      return fprintf(stderr, "too many threads\n"), 1;
  }
  u64 start_ns = ~0ull, end_ns = 0, unshared = 0;
  for (Worker* worker = workers; worker < workers + threads; worker++) {
    pthread_join(worker->thread, nullptr);
    unshared += worker->own;
    if (worker->start_ns < start_ns) start_ns = worker->start_ns;
    if (worker->end_ns > end_ns) end_ns = worker->end_ns;
  }
  printf("threads: %d\ntotal: %lld\nelapsed: %llu ns\n", threads, (long long)(total + unshared), end_ns - start_ns);
  if (const char* path = setting("TRACE_MODE", -1) == TRACE ? getenv("TRACE_FILE") : nullptr) {
    FILE* file = fopen(path, "wb");
    if (!file || fwrite(buffer, 1, buffer_bytes, file) != buffer_bytes || fclose(file)) return perror(path), 1;
  }
}
