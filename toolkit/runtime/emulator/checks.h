// The hooks that a checked kernel calls. instrument.py puts one before each access, with its number, or site.
namespace {

constexpr int TURNS_PER_YIELD = 16, ACCESSES_AFTER_FENCE = 4096;

// Once a launch has failed, no lane is resumed.
[[noreturn]] void abandon(Block& b) {
  wait(b);
  __builtin_unreachable();
}

void report_race(Space space, Stamp earlier, Stamp later) {
  Block& b = *here;
  const auto access = [](Stamp stamp) { return Race::Access{stamp.kind(), unsigned(stamp.thread()), stamp.site()}; };
  if (is_first_failure(b, RACE)) b.launch->race = {access(earlier), access(later), space, b.place};
  abandon(b);
}

[[noreturn]] RARE void fail_at(Block& b, unsigned site, const char* what) {
  if (report(b, *b.running, what)) b.launch->fault_site = site;
  abandon(b);
}

void let_others_run(Block& b) {
  wake(b, b.running - b.lanes);
  wait(b);
}

// Taking turns is what lets a spin on a volatile read end. Now and then, another block gets a turn too.
RARE void end_turn(Block& b) {
  if (++b.turns % TURNS_PER_YIELD == 0) tk_yield();
  else let_others_run(b);
}

// The region that an access lies in, or null for one that is the thread's own business.
INLINE const Region* checked(Block& b, word address, word bytes, unsigned alignment, unsigned site, bool is_write) {
  if (--b.turn.accesses_left < 0) end_turn(b);
  if (address & (alignment - 1)) fail_at(b, site, "a misaligned access");
  const Region* region = &b.races->likely_region(site);
  if (region->range.holds(address, bytes)) return region;
  const Range stack{(word)b.running->stack, STACK_BYTES};
  if (!bytes || stack.holds(address, bytes)) return nullptr;
  region = b.races->find_region(address, bytes, site);
  if (region) return region;
  fail_at(b, site, is_write ? "a write outside the kernel's arrays" : "a read outside the kernel's arrays");
}

RARE void any_read(Block& b, word address, word bytes, unsigned alignment, unsigned site) {
  if (const Region* region = checked(b, address, bytes, alignment, site, false))
    b.races->observe<READ>(*region, address, bytes, site);
}

RARE void any_write(Block& b, word address, word bytes, unsigned alignment, unsigned site, const char* value) {
  if (const Region* region = checked(b, address, bytes, alignment, site, true))
    b.races->write(*region, address, bytes, site, value);
}

// Whether `checked` would only count the access and give `region`. The usual access then makes no call at all.
INLINE bool is_routine(Block& b, const Region& region, word address, word bytes, unsigned alignment) {
  return --b.turn.accesses_left >= 0 && !(address & (alignment - 1)) && region.range.holds(address, bytes);
}

INLINE void read(Block& b, word address, word bytes, unsigned alignment, unsigned site) {
  const Region& region = b.races->likely_region(site);
  if (is_routine(b, region, address, bytes, alignment)) b.races->observe<READ>(region, address, bytes, site);
  else any_read(b, address, bytes, alignment, site);
}

INLINE void write(Block& b, word address, word bytes, unsigned alignment, unsigned site, const char* value) {
  const Region& region = b.races->likely_region(site);
  if (is_routine(b, region, address, bytes, alignment)) b.races->write(region, address, bytes, site, value);
  else any_write(b, address, bytes, alignment, site, value);
}

// Code that shares LDS through volatile pointers counts on its lanes being in step: all read, and then all write.
INLINE void volatile_access(Block& b, word address, word bytes, unsigned alignment, unsigned site, bool is_write) {
  const Region* region = checked(b, address, bytes, alignment, site, is_write);
  if (!region) return;
  const Turn::Phase phase = is_write ? Turn::VOLATILE_WRITES : Turn::VOLATILE_READS;
  if (region->space == LDS && b.turn.phase != phase) {
    let_others_run(b);
    b.turn.phase = phase;
  }
  if (is_write) b.races->publish(*region, address);
  else b.races->listen(*region, address);
}

// The race check comes first: a plain write is not ordered by the very atomic that it meets.
INLINE void atomic_access(Block& b, word address, word bytes, unsigned alignment, unsigned site, bool is_write) {
  const Region* region = checked(b, address, bytes, alignment, site, is_write);
  if (!region) return;
  b.races->observe<ATOMIC>(*region, address, bytes, site);
  b.races->listen(*region, address);
  if (is_write) b.races->publish(*region, address);
}

// The constructors of a kernel's variables run as it loads, outside any launch. This block lets them touch anything.
Block loading_block;
RaceDetector loading_races;

__attribute__((constructor)) void prepare_loading_block() {
  loading_races.start_launch(false, 1, 1, 1);
  loading_races.add_region({0, ~word(0)}, GLOBAL);
  loading_block.races = &loading_races;
  loading_block.turn = {__INT_MAX__, true};
}

}  // namespace

extern "C" {

Block* tk_block() { return here ? here : &loading_block; }

// The lane may have just taken a lock, and while it waited for its next turn the others would only spin.
void tk_fence(Block& b) {
  b.races->fence();
  if (!b.turn.is_extended) b.turn.accesses_left = ACCESSES_AFTER_FENCE;
  b.turn.is_extended = true;
}

#define HOOK(name) \
  void tk_##name(Block& b, word address, word bytes, unsigned alignment, unsigned site, const char* value)
#define SIZED_HOOKS(size)                                       \
  HOOK(read##size) { read(b, address, size, alignment, site); } \
  HOOK(write##size) { write(b, address, size, alignment, site, value); }
SIZED_HOOKS(1) SIZED_HOOKS(2) SIZED_HOOKS(4) SIZED_HOOKS(8) SIZED_HOOKS(16)
HOOK(read) { any_read(b, address, bytes, alignment, site); }
HOOK(write) { any_write(b, address, bytes, alignment, site, value); }

HOOK(fill) {
  const Region* region = checked(b, address, bytes, alignment, site, true);
  if (!region) return;
  char pattern[PAGE_BYTES];
  memset(pattern, *value, bytes < PAGE_BYTES ? bytes : PAGE_BYTES);
  for (word done = 0; done < bytes; done += PAGE_BYTES)
    b.races->write(*region, address + done, bytes - done < PAGE_BYTES ? bytes - done : PAGE_BYTES, site, pattern);
}

HOOK(volatile_read) { volatile_access(b, address, bytes, alignment, site, false); }
HOOK(volatile_write) { volatile_access(b, address, bytes, alignment, site, true); }
HOOK(atomic_read) { atomic_access(b, address, bytes, alignment, site, false); }
HOOK(atomic_write) { atomic_access(b, address, bytes, alignment, site, true); }

void __tsan_init() {}  // which the compiler calls, though its own checks are off
void __ubsan_handle_out_of_bounds_abort(Site* site) { fail("an index outside its array", *site); }
void __ubsan_handle_divrem_overflow_abort(Site* site) { fail("an integer division by zero", *site); }

}  // extern "C"
