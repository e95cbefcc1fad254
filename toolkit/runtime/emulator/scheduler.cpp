// A SIMT scheduler for the CPU: an OS thread for each resident block, and a fiber for each lane that waits.
extern "C" {
__attribute__((visibility("hidden"))) void switch_stack(void** save, void* load);
alignas(64) thread_local char tk_dynamic_shared[64 * 1024];
}

#if defined(__x86_64__)
constexpr int SAVED_WORDS = 8, RETURN_WORD = 6;
asm(".text\n.globl switch_stack\n.hidden switch_stack\nswitch_stack:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");
#elif defined(__aarch64__)
constexpr int SAVED_WORDS = 20, RETURN_WORD = 11;
#define EACH_PAIR(op)                                                                                  \
  op " x19, x20, [sp]\n" op " x21, x22, [sp, 16]\n" op " x23, x24, [sp, 32]\n" op " x25, x26, [sp, 48]\n" \
  op " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n" op " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" \
  op " d12, d13, [sp, 128]\n" op " d14, d15, [sp, 144]\n"
asm(".text\n.globl switch_stack\n.hidden switch_stack\nswitch_stack:\nsub sp, sp, 160\n" EACH_PAIR("stp")
    "mov x2, sp\nstr x2, [x0]\nmov sp, x1\n" EACH_PAIR("ldp") "add sp, sp, 160\nret\n");
#else
#error "the emulator runs on x86-64 and AArch64"
#endif

// backend.py fills this in.
struct GridRun {
  void (*kernel)(void**);
  void** arguments;
  Range* buffers;
  uint3 grid, block;
  unsigned buffer_count, dynamic_shared_bytes, resident_blocks, finds_races, failed;
  int fault_site;  // of the access that faulted, or -1
  unsigned next_slot;
  u64 next_block;
  Race race;
  char error[800];
};

namespace {

constexpr word STACK_BYTES = 128 * 1024, GUARD_BYTES = 64 * 1024;
// Short turns keep the lanes near each other, so that what one has touched is still remembered when the next does.
constexpr int ACCESSES_PER_TURN = 256;
enum { FAULT = 1, REFUSAL = 2, RACE = 3 };  // why a launch failed
enum { BALLOT = 1, SHUFFLE = 2, NO_MASK = 4 };

struct Lane {
  uint3 place;
  int operation, source;
  Site site;
  u64 lanes, value, result;
  char* stack;
  void* resume;
};

// The running lane's time on the processor.
struct Turn {
  int accesses_left;
  bool is_extended;
  enum Phase : char { PLAIN, VOLATILE_READS, VOLATILE_WRITES } phase;
};

struct Block {
  GridRun* launch;
  unsigned slot;  // which of the resident blocks' places it has
  uint3 place;
  Lane lanes[MAX_THREADS];
  Lane* running;
  int threads, started, alive, at_barrier, barrier_votes, barrier_line, spins;
  u64 exited[MAX_THREADS / 64], waiting[MAX_THREADS / 64], parked[MAX_THREADS / 64];  // parked: at the barrier
  unsigned short ready[MAX_THREADS];
  unsigned ready_head, ready_tail, turns;
  Turn turn;
  char* stacks[MAX_THREADS];
  int stack_count, free_count;
  char* free_stacks[MAX_THREADS];
  Range static_shared, dynamic_shared;
  RaceDetector* races;
  void* scheduler;
  Block* next_spare;
};

thread_local Block* here;
// Blocks are kept between launches, because mapping their stacks costs more than most kernels.
Block* spare_blocks;
bool spare_lock;

Block* swap_spare(Block* returned) {
  while (__atomic_test_and_set(&spare_lock, __ATOMIC_ACQUIRE)) sched_yield();
  Block* taken = returned ? nullptr : spare_blocks;
  if (returned) returned->next_spare = spare_blocks, spare_blocks = returned;
  else if (taken) spare_blocks = taken->next_spare;
  __atomic_clear(&spare_lock, __ATOMIC_RELEASE);
  return taken;
}

bool failed(Block& b) { return __atomic_load_n(&b.launch->failed, __ATOMIC_RELAXED); }

bool is_first_failure(Block& b, unsigned why) {
  unsigned none = 0;
  return __atomic_compare_exchange_n(&b.launch->failed, &none, why, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

// False if the launch had failed already.
bool report(Block& b, const Lane& lane, const char* what, Site site = {}) {
  if (!is_first_failure(b, FAULT)) return false;
  snprintf(b.launch->error, sizeof b.launch->error,
           site.file ? "%s (block %u,%u,%u, thread %u,%u,%u, %s line %d)" : "%s (block %u,%u,%u, thread %u,%u,%u)",
           what, b.place.x, b.place.y, b.place.z, lane.place.x, lane.place.y, lane.place.z, site.file, site.line);
  return true;
}

void wait(Block& b) { switch_stack(&b.running->resume, b.scheduler); }
void wake(Block& b, int thread) { b.ready[b.ready_tail++ % MAX_THREADS] = thread; }
void fail(const char* what, Site site = {}) { report(*here, *here->running, what, site), wait(*here); }

void begin_turn(Block& b, int thread) {
  b.running = &b.lanes[thread];
  b.turn = {ACCESSES_PER_TURN};
  b.races->switch_to(thread);
}

u64 waiting_like(Block& b, int group, const Lane& model) {
  u64 found = 0;
  EACH_LANE(i, b.waiting[group] & model.lanes) {
    const Lane& lane = b.lanes[group * 64 + i];
    if (lane.operation == model.operation && lane.lanes == model.lanes &&
        (lane.operation < NO_MASK || lane.site.line == model.site.line))
      found |= 1ull << i;
  }
  return found;
}

void fire(Block& b, int group, u64 members) {
  Lane* lanes = b.lanes + group * 64;
  u64 votes = 0;
  EACH_LANE(i, members) votes |= u64(lanes[i].value != 0) << i;
  EACH_LANE(i, members) {
    Lane& lane = lanes[i];
    // A lane that takes no part has no defined value: give one that cannot pass for a right answer.
    const u64 shuffled = members >> lane.source & 1 ? lanes[lane.source].value : ~0ull;
    lane.result = lane.operation % NO_MASK == BALLOT ? votes : shuffled;
    wake(b, group * 64 + i);
  }
  b.waiting[group] &= ~members;
  b.races->wave_operation(group, members);
}

void fire_if_complete(Block& b, int group, const Lane& lane) {
  const u64 needed = lane.lanes & ~b.exited[group];
  if ((b.waiting[group] & needed) == needed && waiting_like(b, group, lane) == needed) fire(b, group, needed);
}

void open_barrier_if_complete(Block& b) {
  if (!b.at_barrier || b.at_barrier < b.alive) return;
  for (int group = 0; group * 64 < b.threads; group++) {
    EACH_LANE(i, b.parked[group]) b.lanes[group * 64 + i].result = b.barrier_votes, wake(b, group * 64 + i);
    b.parked[group] = 0;
  }
  b.at_barrier = b.barrier_votes = 0;
  b.races->barrier();
}

// A fiber runs one fresh lane after another, so a kernel that never waits is a plain loop.
void run_fiber() {
  Block& b = *here;
  char* const stack = b.running->stack;
  for (;;) {
    b.launch->kernel(b.launch->arguments);
    const int thread = b.running - b.lanes, group = thread / 64;
    b.exited[group] |= 1ull << thread % 64;
    b.alive--;
    EACH_LANE(i, b.waiting[group]) if (b.waiting[group] >> i & 1) fire_if_complete(b, group, b.lanes[group * 64 + i]);
    open_barrier_if_complete(b);
    if (b.started == b.threads) break;
    begin_turn(b, b.started++);
    b.running->stack = stack;
  }
  b.free_stacks[b.free_count++] = stack;
  wait(b);
}

bool start_fiber(Block& b) {
  begin_turn(b, b.started++);
  Lane& lane = *b.running;
  if (!b.free_count) {
    char* mapped = (char*)reserve(GUARD_BYTES + STACK_BYTES);
    if (!mapped) return report(b, lane, "the emulator has no memory left for stacks"), false;
    mprotect(mapped, GUARD_BYTES, 0);
    b.free_stacks[b.free_count++] = b.stacks[b.stack_count++] = mapped + GUARD_BYTES;
  }
  lane.stack = b.free_stacks[--b.free_count];
  // Staggered, or the tops of all stacks would fall in the same few cache sets.
  void** frame = (void**)(lane.stack + STACK_BYTES - b.started % 32 * 64) - SAVED_WORDS;
  frame[RETURN_WORD] = (void*)run_fiber;
  lane.resume = frame;
  return true;
}

// With every lane waiting, a collective that has no mask goes ahead with whoever came, lowest line first.
bool break_stalemate(Block& b) {
  const Lane *earliest = nullptr, *stuck = nullptr;
  for (int thread = 0; thread < b.threads; thread++) {
    const Lane& lane = b.lanes[thread];
    if (!(b.waiting[thread / 64] >> thread % 64 & 1)) continue;
    stuck = &lane;
    if (lane.operation >= NO_MASK && (!earliest || lane.site.line < earliest->site.line)) earliest = &lane;
  }
  if (!earliest) return report(b, *stuck, "a wave operation waits for lanes that never reach it", stuck->site), false;
  const int group = (earliest - b.lanes) / 64;
  return fire(b, group, waiting_like(b, group, *earliest)), true;
}

void run_block(Block& b) {
  b.started = b.at_barrier = b.barrier_votes = b.ready_head = b.ready_tail = 0;
  b.alive = b.threads;
  for (int group = 0; group * 64 < b.threads; group++) {
    const int present = b.threads - group * 64;
    b.exited[group] = present < 64 ? ~0ull << present : 0;
    b.waiting[group] = b.parked[group] = 0;
  }
  b.races->barrier();  // nothing that an earlier block did can race with this one
  // A GPU leaves LDS as the last block left it, so a kernel must not find zeros there.
  memset((void*)b.static_shared.start, 0xFF, b.static_shared.bytes);
  memset((void*)b.dynamic_shared.start, 0xFF, b.dynamic_shared.bytes);
  while (b.alive && !failed(b)) {
    if (b.started < b.threads) {
      if (!start_fiber(b)) return;
    } else if (b.ready_head != b.ready_tail || break_stalemate(b)) {
      begin_turn(b, b.ready[b.ready_head++ % MAX_THREADS]);
    } else {
      return;
    }
    switch_stack(&b.scheduler, b.running->resume);
  }
}

struct Module { word inside, id; Range image, shared; };

int find_module(Library* library, word, void* data) {
  Module& module = *(Module*)data;
  module.image = module.shared = {library->base, 0};
  for (const Segment* s = library->segments; s < library->segments + library->count; s++) {
    if (s->type == 1) module.image.bytes = s->address + s->bytes;  // loaded segments come in address order
    if (s->type == 7) module.shared.bytes = s->bytes;
  }
  module.id = library->id;
  return library->base && module.image.holds(module.inside, 1);
}

// The library that holds a kernel. Its __shared__ variables are this thread's thread-local ones.
Module module_of(void (*kernel)(void**)) {
  Module module{(word)kernel};
  dl_iterate_phdr(find_module, &module);
  ThreadLocal start{module.id, 0};
  if (module.shared.bytes) module.shared.start = (word)__tls_get_addr(&start);
  return module;
}

uint3 unflatten(u64 index, uint3 shape) {
  return {unsigned(index % shape.x), unsigned(index / shape.x % shape.y), unsigned(index / shape.x / shape.y)};
}

bool prepare_races(Block& b, Range image) {
  const GridRun& launch = *b.launch;
  if (!b.races) b.races = (RaceDetector*)reserve(sizeof(RaceDetector));
  if (!b.races) return false;
  const unsigned regions = launch.buffer_count + 3;
  if (!b.races->start_launch(launch.finds_races, b.threads, launch.resident_blocks, regions)) return false;
  b.races->add_region(b.static_shared, LDS);
  b.races->add_region(b.dynamic_shared, LDS);
  for (unsigned i = 0; i < launch.buffer_count; i++) b.races->add_region(launch.buffers[i], GLOBAL);
  b.races->add_region(image, GLOBAL);  // which holds the __device__ variables
  return true;
}

void* run_blocks(void* data) {
  GridRun& launch = *(GridRun*)data;
  if (!(here = swap_spare(nullptr))) here = (Block*)calloc(1, sizeof(Block));
  Block& b = *here;
  const Module module = module_of(launch.kernel);
  b.launch = &launch;
  b.slot = __atomic_fetch_add(&launch.next_slot, 1, __ATOMIC_RELAXED);
  b.static_shared = module.shared;
  b.dynamic_shared = {(word)tk_dynamic_shared, launch.dynamic_shared_bytes};
  b.threads = launch.block.x * launch.block.y * launch.block.z;
  for (b.free_count = 0; b.free_count < b.stack_count; b.free_count++)
    b.free_stacks[b.free_count] = b.stacks[b.free_count];
  for (int thread = 0; thread < b.threads; thread++) b.lanes[thread].place = unflatten(thread, launch.block);
  if (!prepare_races(b, module.image)) report(b, b.lanes[0], "the emulator has no memory left for its checks");
  const u64 blocks = (u64)launch.grid.x * launch.grid.y * launch.grid.z;
  for (u64 index; !failed(b) && (index = __atomic_fetch_add(&launch.next_block, 1, __ATOMIC_RELAXED)) < blocks;) {
    b.place = unflatten(index, launch.grid);
    run_block(b);
  }
  here = nullptr;
  swap_spare(&b);
  return nullptr;
}

}  // namespace

extern "C" {

void tk_launch(GridRun* launch) {
  word* threads = (word*)calloc(launch->resident_blocks, sizeof(word));
  unsigned count = 0;
  while (count + 1 < launch->resident_blocks && !pthread_create(threads + count, nullptr, run_blocks, launch)) count++;
  run_blocks(launch);
  while (count) pthread_join(threads[--count], nullptr);
  free(threads);
}

uint3 tk_place(int which) {
  const Block& b = *here;
  return which == 0 ? b.running->place : which == 1 ? b.place : which == 2 ? b.launch->block : b.launch->grid;
}
unsigned tk_slot() { return here->slot; }
int tk_thread() { return here->running - here->lanes; }
void tk_fail(const char* what, Site site) { fail(what, site); }

// A kernel with __launch_bounds__ calls this first, since a GPU would refuse a larger block.
void tk_require_bounds(unsigned most_threads, ...) {
  Block& b = *here;
  if (unsigned(b.threads) <= most_threads) return;
  if (is_first_failure(b, REFUSAL))
    snprintf(b.launch->error, sizeof b.launch->error,
             "the kernel takes at most %u threads a block (its launch bounds), not %d", most_threads, b.threads);
  wait(b);
}

long long tk_clock_ns() {
  Time now;
  clock_gettime(1, &now);
  return now.seconds * 1000000000ll + now.ns;
}

void tk_yield() {
  Block& b = *here;
  // Once every runnable lane has had a turn at spinning, they must be waiting for another block.
  if (++b.spins > int(b.ready_tail - b.ready_head) && b.started == b.threads) b.spins = 0, sched_yield();
  wake(b, b.running - b.lanes);
  wait(b);
}

u64 tk_collective(int operation, u64 lanes, u64 value, int source, Site site) {
  Block& b = *here;
  Lane& lane = *b.running;
  const int thread = &lane - b.lanes;
  if (!(lanes >> thread % 64 & 1))
    fail("a wave operation's mask leaves out the lane that calls it; is it 32 bits at wave64?", site);
  lane.operation = operation, lane.lanes = lanes, lane.value = value, lane.source = source, lane.site = site;
  b.waiting[thread / 64] |= 1ull << thread % 64;
  fire_if_complete(b, thread / 64, lane);
  wait(b);
  return lane.result;
}

int tk_barrier(int vote, Site site) {
  Block& b = *here;
  Lane& lane = *b.running;
  const int thread = &lane - b.lanes;
  if (b.at_barrier++ && b.barrier_line != site.line) fail("threads of one block wait at different barriers", site);
  b.barrier_line = site.line;
  b.barrier_votes += vote;
  b.parked[thread / 64] |= 1ull << thread % 64;
  open_barrier_if_complete(b);
  wait(b);
  return lane.result;
}

}  // extern "C"
