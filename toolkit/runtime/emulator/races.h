// Finds data races between the threads of one block. docs/emulator.md says what counts as one.
// Whenever a bounded store fills, the past is forgotten, which can hide a race but never makes one up.

enum Space { GLOBAL, LDS };

// races.py reads this.
struct Race {
  struct Access { unsigned kind, thread, site; } earlier, later;
  unsigned space;
  uint3 block;
};

namespace {

// Nothing in a region can race until a plain store has written to it.
enum Watch { IGNORED, UNWRITTEN, WATCHED };

// Memory that a kernel may touch.
struct Region {
  Range range;
  Space space;
  Watch watch;
};

// Ends the launch.
[[noreturn]] void report_race(Space space, Stamp earlier, Stamp later);

// All zeros is a valid state.
class RaceDetector {
 public:
  bool start_launch(bool finds_races, int threads, unsigned resident_blocks, unsigned most_regions) {
    is_on = finds_races;
    has_company = resident_blocks > 1;
    thread_count = threads;
    free(regions);
    regions = (Region*)calloc(most_regions, sizeof(Region));
    region_count = 0;
    for (Region*& guess : guesses) guess = regions;
    if (is_on) {
      global.limit_cells(CELLS_PER_LAUNCH / resident_blocks);
      lds.limit_cells(~word(0));
      restart();
    }
    return regions != nullptr;
  }

  void add_region(Range range, Space space) {
    const Watch watch = space == LDS ? WATCHED : UNWRITTEN;
    regions[region_count++] = {range, space, is_on ? watch : IGNORED};
  }

  // Where the same instruction went last time, which is nearly always right.
  Region& likely_region(unsigned site) const { return *guesses[site % GUESSES]; }

  Region* find_region(word address, word bytes, unsigned site) {
    for (Region* region = regions; region < regions + region_count; region++)
      if (region->range.holds(address, bytes)) return guesses[site % GUESSES] = region;
    return nullptr;
  }

  void switch_to(int thread) { running = thread; }

  void barrier() {
    if (!is_on) return;
    make_room();
    ordering.barrier();
    forget();
  }

  void wave_operation(int group, u64 members) {
    if (!is_on) return;
    make_room();
    ordering.meet(group, members);
  }

  void fence() {
    if (!is_on) return;
    make_room();
    ordering.fence(running);
  }

  // The running thread's atomic or volatile read.
  INLINE void listen(const Region& region, word address) {
    if (!is_on || !ordering.has_signals()) return;
    make_room();
    ordering.listen(running, channel(region, address));
  }

  // The running thread's atomic or volatile write.
  INLINE void publish(const Region& region, word address) {
    if (!is_on || !ordering.has_news(running)) return;
    make_room();
    if (ordering.has_news(running)) ordering.publish(running, channel(region, address));
  }

  // A plain read or an atomic. Only a plain write can race with either.
  template <Kind KIND> INLINE void observe(const Region& region, word address, word bytes, unsigned site) {
    if (region.watch == IGNORED) return;
    const Stamp stamp = stamp_for(KIND, site);
    if (region.watch == UNWRITTEN) {
      if (deferred_count < MOST_DEFERRED) deferred[deferred_count++] = {stamp, address, bytes};
    } else if (region.space == LDS) {
      record<KIND>(lds, address, bytes, stamp, nullptr);
    } else {
      record<KIND>(global, address, bytes, stamp, nullptr);
    }
  }

  // Called before `value` is stored.
  INLINE void write(const Region& region, word address, word bytes, unsigned site, const char* value) {
    if (region.watch == IGNORED) return;
    if (region.watch == UNWRITTEN) first_write(region, address, bytes, site, value);
    else if (region.space == LDS) record<WRITE>(lds, address, bytes, stamp_for(WRITE, site), value);
    else record<WRITE>(global, address, bytes, stamp_for(WRITE, site), value);
  }

 private:
  static constexpr word GUESSES = 256, MOST_DEFERRED = 32 * 1024, SHARED_WRITE_BITS = 10;
  static constexpr word CELLS_PER_LAUNCH = 2048 * 1024;  // for global memory
  static constexpr Tick LAST_TICK = 1 << 30;

  // An access to a region that was not yet written. Most never are, so these seldom need cells.
  struct Deferred {
    Stamp stamp;
    word address : 48, bytes : 16;
  };

  // The threads that have stored the value which a cell's write did.
  struct SharedWrite {
    const Cell* cell;
    Stamp write;
    u64 threads[MAX_THREADS / 64];
  };

  bool is_on, has_company;
  int running, thread_count;
  unsigned region_count, deferred_count;
  Region *regions, *guesses[GUESSES];
  // Apart, so that streaming through global memory never pushes out what is known of LDS.
  History<256 * 1024, 11> lds;
  History<512 * 1024, 14> global;
  Deferred deferred[MOST_DEFERRED];
  SharedWrite shared_writes[1 << SHARED_WRITE_BITS];
  Ordering ordering;

  Stamp stamp_for(Kind kind, unsigned site) const {
    const unsigned low = running << Stamp::THREAD_SHIFT | kind << Stamp::KIND_SHIFT | site % (1 << Stamp::SHARED_BIT);
    return {Stamp::at(ordering.now).bits | low};
  }

  // Another block may pass on at one address what it heard at another, as in a queue lock, and that is not seen
  // from here. So while others run, all of global memory counts as one address.
  word channel(const Region& region, word address) const {
    return region.space == GLOBAL && has_company ? ~word(0) : address;
  }

  void forget() {
    lds.forget_before(ordering.now);
    global.forget_before(ordering.now);
    deferred_count = 0;
  }

  void make_room() {
    if (!ordering.has_room() || ordering.now >= LAST_TICK) restart();
  }

  RARE void restart() {
    if (ordering.now >= LAST_TICK) {
      lds.clear();
      global.clear();
      wipe(shared_writes, sizeof shared_writes);
      ordering.now = 0;
    }
    ordering.restart(thread_count);
    ordering.barrier();
    forget();
  }

  RARE void first_write(const Region& region, word address, word bytes, unsigned site, const char* value) {
    start_watching(region.range);
    record_pieces<WRITE>(global, address, bytes, stamp_for(WRITE, site), value);
  }

  // Two arguments may be views of one array, so this takes in every region that overlaps the written one.
  void start_watching(Range written) {
    for (Region* region = regions; region < regions + region_count; region++) {
      const bool overlaps = written.holds(region->range.start, 1) || region->range.holds(written.start, 1);
      if (region->watch == WATCHED || !overlaps) continue;
      region->watch = WATCHED;
      for (const Deferred* access = deferred; access < deferred + deferred_count; access++) {
        if (global.is_recent(access->stamp) && region->range.holds(access->address, access->bytes))
          record_pieces<READ>(global, access->address, access->bytes, access->stamp, nullptr);
      }
    }
  }

  // The usual access is one whole cell, and is dealt with in line.
  template <Kind KIND, class Store>
  INLINE void record(Store& store, word address, word bytes, Stamp stamp, const char* value) {
    if (Cell* cell = store.quick_cell(address, bytes)) return update<KIND>(store, *cell, address, bytes, stamp, value);
    record_pieces<KIND>(store, address, bytes, stamp, value);
  }

  template <Kind KIND, class Store>
  RARE void record_pieces(Store& store, word address, word bytes, Stamp stamp, const char* value) {
    const unsigned cell_shift = __builtin_ctzl(address | bytes | LARGEST_CELL_BYTES);
    for (word done = 0; done < bytes;) {
      const Page* const page = store.page_for(address + done, cell_shift);
      if (!page) {
        // An access that is being made now is the first to be remembered, but a deferred one is past.
        const bool is_present = stamp.tick() == ordering.now && stamp.thread() == running;
        store.forget_before(ordering.advance());
        if (!is_present) return;
        stamp = stamp_for(stamp.kind(), stamp.site());
        continue;
      }
      const word cell_bytes = 1 << page->cell_shift;
      Cell* cell = store.cell_at(*page, address + done);
      do {
        update<KIND>(store, *cell++, address + done, cell_bytes, stamp, KIND == WRITE ? value + done : nullptr);
        done += cell_bytes;
      } while (done < bytes && (address + done) % PAGE_BYTES);
    }
  }

  template <Kind KIND, class Store>
  INLINE void update(const Store& store, Cell& cell, word address, word bytes, Stamp stamp, const char* value) {
    if (KIND != WRITE) {
      add_other(store, cell, stamp);
      if (!is_unordered(store, cell.write, stamp)) return;
      if (KIND == ATOMIC || cell.write.kind() == WRITE) meet_write(space_of(store), cell, stamp);
      return;
    }
    // The digest counts too, since another block may have changed the memory after this one's write.
    const u64 stored = digest(value, bytes);
    const bool repeats_write = store.is_recent(cell.write) && cell.value == stored;
    if (repeats_write || digest((const char*)address, bytes) == stored)
      return store_same(store, cell, stamp.as(SAME_WRITE), stored);
    if (is_unordered(store, cell.write, stamp)) report_race(space_of(store), cell.write, stamp);
    for (const Stamp other : cell.others)
      if (is_unordered(store, other, stamp)) report_race(space_of(store), other, stamp);
    cell = {stamp, {}, stored};
  }

  template <class Store> Space space_of(const Store& store) const { return (void*)&store == &lds ? LDS : GLOBAL; }

  template <class Store> INLINE bool is_unordered(const Store& store, Stamp earlier, Stamp later) const {
    return store.is_recent(earlier) && !ordering.is_after(later.thread(), earlier.thread(), earlier.tick());
  }

  // Tiles and waves are aligned, so if any of the threads lies outside a later writer's, one of these two does.
  template <class Store> INLINE void add_other(const Store& store, Cell& cell, Stamp stamp) {
    auto& [first, farthest] = cell.others;
    if (!is_unordered(store, first, stamp)) {
      first = stamp;
      return;
    }
    const bool is_farther = (stamp.thread() ^ first.thread()) >= (farthest.thread() ^ first.thread());
    if (is_farther || !is_unordered(store, farthest, stamp)) farthest = stamp;
  }

  // Exact up to 8 bytes.
  static INLINE u64 digest(const char* value, word bytes) {
    u64 halves[2] = {};
    switch (bytes) {
      case 1: __builtin_memcpy(halves, value, 1); break;
      case 2: __builtin_memcpy(halves, value, 2); break;
      case 4: __builtin_memcpy(halves, value, 4); break;
      case 8: __builtin_memcpy(halves, value, 8); break;
      default: __builtin_memcpy(halves, value, 16);
    }
    return halves[0] + (halves[1] ^ halves[1] >> 32) * NO_VALUE;
  }

  template <class Store> RARE void store_same(const Store& store, Cell& cell, Stamp stamp, u64 stored) {
    for (const Stamp other : cell.others)
      if (other.kind() == ATOMIC && is_unordered(store, other, stamp)) report_race(space_of(store), other, stamp);
    const bool follows_write = !is_unordered(store, cell.write, stamp);
    const bool write_matters = store.is_recent(cell.write) && cell.write.kind() == WRITE;
    if (follows_write && !write_matters) {
      cell.write = stamp;
      cell.value = stored;
      return;
    }
    if (!follows_write && write_matters) share_write(cell, stamp.thread());
    add_other(store, cell, stamp);
  }

  SharedWrite& shared_write_of(const Cell& cell) { return shared_writes[scatter((word)&cell, SHARED_WRITE_BITS)]; }

  void share_write(Cell& cell, int thread) {
    SharedWrite& shared = shared_write_of(cell);
    if (!cell.write.is_shared()) {
      cell.write.bits |= 1 << Stamp::SHARED_BIT;
      shared = {&cell, cell.write};
    }
    if (shared.cell == &cell) shared.threads[thread / 64] |= 1ull << thread % 64;
  }

  // An access that is not ordered after the cell's write is still sound if it follows a store of the same value.
  RARE void meet_write(Space space, const Cell& cell, Stamp stamp) {
    if (stamp.kind() == ATOMIC || !cell.write.is_shared()) report_race(space, cell.write, stamp);
    const SharedWrite& shared = shared_write_of(cell);
    const bool is_remembered = shared.cell == &cell && shared.write.bits == cell.write.bits;
    const int reader = stamp.thread(), groups = (thread_count + 63) / 64;
    if (!is_remembered || shared.threads[reader / 64] >> reader % 64 & 1) return;
    for (int step = 0; step < groups; step++) {
      const int group = (reader / 64 + step) % groups;  // its own wave is the likeliest
      EACH_LANE(i, shared.threads[group]) if (ordering.is_after(reader, group * 64 + i, cell.write.tick())) return;
    }
    report_race(space, cell.write, stamp);
  }
};

}  // namespace
