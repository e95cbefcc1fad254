// Which accesses of a block's threads are ordered by wave operations, fences and atomics: vector clocks, shared
// between the threads that know the same. Barriers need none, since races.h forgets all that came before one.
namespace {

// Goes up at each event that orders something, and never down, so nothing old needs clearing.
typedef int Tick;

// Whoever holds this is ordered after each access that thread `t` made before `ticks[t]`.
struct Clock {
  int holders;
  unsigned groups;  // a bit for each 64 threads whose ticks are filled in
  Clock* next_free;
  Tick ticks[];

  Tick of(int thread) const { return groups >> thread / 64 & 1 ? ticks[thread] : 0; }

  Tick* group(int number) {
    if (!(groups >> number & 1)) memset(ticks + number * 64, 0, 64 * sizeof(Tick));
    groups |= 1u << number;
    return ticks + number * 64;
  }

  void learn(int thread, Tick tick) {
    Tick& known = group(thread / 64)[thread % 64];
    if (known < tick) known = tick;
  }

  void learn(const Clock* other) {
    if (!other || other == this) return;
    EACH_LANE(number, other->groups) {
      Tick* __restrict mine = ticks + number * 64;
      const Tick* __restrict theirs = other->ticks + number * 64;
      if (groups >> number & 1) {
        for (int i = 0; i < 64; i++) mine[i] = mine[i] < theirs[i] ? theirs[i] : mine[i];
      } else {
        __builtin_memcpy(mine, theirs, 64 * sizeof(Tick));
      }
    }
    groups |= other->groups;
  }
};

// A clock and one more tick, so that a thread can pass on what it knows without copying.
struct News {
  Clock* clock;
  int thread;
  Tick tick;  // 0 if there is no news

  bool covers(int other, Tick when) const {
    return (other == thread && when < tick) || (clock && when < clock->of(other));
  }
};

// All zeros is a valid state.
class Ordering {
 public:
  Tick now;

  Tick advance() { return ++now; }

  // Drops all knowledge. Whatever came before must be forgotten too.
  void restart(int thread_count) {
    memset(threads, 0, thread_count * sizeof(Thread));
    while (signal_count) signals[used_slots[--signal_count]] = {};
    clock_bytes = sizeof(Clock) + (thread_count + 63) / 64 * 64 * sizeof(Tick);
    clocks_left = CLOCKS_PER_THREAD * thread_count + 2 * CLOCKS_PER_EVENT;
    unused_clocks = clock_pool;
    free_clocks = nullptr;
  }

  bool has_room() const { return clocks_left >= CLOCKS_PER_EVENT && signal_count < MOST_SIGNALS; }

  // Whether `thread` is ordered after an access that `other` made at `when`.
  INLINE bool is_after(int thread, int other, Tick when) const {
    const Thread& self = threads[thread];
    if (thread == other || (self.known && when < self.known->of(other))) return true;
    return self.heard.tick && self.heard.covers(other, when);
  }

  void barrier() {
    while (signal_count) {
      Signal& signal = signals[used_slots[--signal_count]];
      drop(signal.news.clock);
      signal = {};
    }
    barrier_tick = advance();
  }

  // Each member of a wave operation comes to know what any of them did.
  void meet(int group, u64 members) {
    Thread* const lanes = threads + group * 64;
    Clock* common = lanes[__builtin_ctzll(members)].known;
    int holders = 0;
    bool all_alike = common != nullptr;
    EACH_LANE(i, members) {
      all_alike &= lanes[i].known == common && !lanes[i].heard.tick;
      holders++;
    }
    if (!all_alike || common->holders != holders) common = pool_knowledge(lanes, members);
    Tick* const ticks = common->group(group);
    const Tick tick = advance();
    EACH_LANE(i, members) ticks[i] = tick;
  }

  // What the thread has done so far goes out with its later atomics and volatile writes.
  void fence(int thread) {
    Thread& self = threads[thread];
    take_in(self);
    replace(self.fenced, {self.known, thread, advance()});
  }

  bool has_news(int thread) const { return threads[thread].fenced.tick > barrier_tick; }
  bool has_signals() const { return signal_count > 0; }

  void publish(int thread, word address) {
    const News& news = threads[thread].fenced;
    Signal& signal = slot_for(address);
    if (!signal.address) {
      signal.address = address;
      used_slots[signal_count++] = &signal - signals;
      return replace(signal.news, news);
    }
    if (signal.news.covers(thread, news.tick - 1)) return;
    Clock* const merged = unshared(signal.news.clock);
    merged->learn(signal.news.thread, signal.news.tick);
    merged->learn(news.clock);
    signal.news = {merged, thread, news.tick};
  }

  // A spinning thread hears from one address over and over, so the news is merged only when it must be.
  void listen(int thread, word address) {
    const Signal& signal = slot_for(address);
    if (!signal.address) return;
    Thread& self = threads[thread];
    const bool supersedes = self.heard_from == address && self.heard.tick > barrier_tick;
    if (!supersedes) take_in(self);
    replace(self.heard, signal.news);
    self.heard_from = address;
  }

 private:
  static constexpr int CLOCKS_PER_THREAD = 4, CLOCKS_PER_EVENT = 4;
  static constexpr int SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS, MOST_SIGNALS = SLOTS / 2;
  static constexpr word MOST_CLOCKS = CLOCKS_PER_THREAD * MAX_THREADS + 2 * CLOCKS_PER_EVENT;

  struct Thread {
    Clock* known;
    News heard;  // not yet part of `known`
    word heard_from;
    News fenced;
  };

  // What has been published at one address since the last barrier.
  struct Signal {
    word address;
    News news;
  };

  Tick barrier_tick;
  int signal_count, clocks_left;
  word clock_bytes;
  char* unused_clocks;
  Clock* free_clocks;
  Thread threads[MAX_THREADS];
  unsigned short used_slots[MOST_SIGNALS];
  Signal signals[SLOTS];
  alignas(Clock) char clock_pool[MOST_CLOCKS * (sizeof(Clock) + MAX_THREADS * sizeof(Tick))];

  Signal& slot_for(word address) {
    word slot = scatter(address, SLOT_BITS);
    while (signals[slot].address && signals[slot].address != address) slot = (slot + 1) % SLOTS;
    return signals[slot];
  }

  Clock* new_clock() {
    Clock* clock = free_clocks;
    if (clock) {
      free_clocks = clock->next_free;
    } else {
      clock = (Clock*)unused_clocks;
      unused_clocks += clock_bytes;
    }
    clocks_left--;
    clock->holders = 1;
    clock->groups = 0;
    return clock;
  }

  void drop(Clock* clock) {
    if (!clock || --clock->holders) return;
    clock->next_free = free_clocks;
    free_clocks = clock;
    clocks_left++;
  }

  void replace(News& held, const News& news) {
    if (news.clock) news.clock->holders++;
    drop(held.clock);
    held = news;
  }

  // Trades a hold on a clock for one on a clock that may be changed.
  Clock* unshared(Clock* clock) {
    if (clock && clock->holders == 1) return clock;
    Clock* const copy = new_clock();
    copy->learn(clock);
    drop(clock);
    return copy;
  }

  void take_in(Thread& self) {
    if (self.heard.tick > barrier_tick) {
      self.known = unshared(self.known);
      self.known->learn(self.heard.clock);
      self.known->learn(self.heard.thread, self.heard.tick);
    }
    replace(self.heard, {});
  }

  RARE Clock* pool_knowledge(Thread* lanes, u64 members) {
    Clock* const common = new_clock();
    const Clock *last_known = nullptr, *last_heard = nullptr;  // neighbours mostly hold the same
    EACH_LANE(i, members) {
      Thread& lane = lanes[i];
      if (lane.known != last_known) common->learn(last_known = lane.known);
      if (lane.heard.clock != last_heard) common->learn(last_heard = lane.heard.clock);
      if (lane.heard.tick) common->learn(lane.heard.thread, lane.heard.tick);
      replace(lane.heard, {});
      drop(lane.known);
      lane.known = common;
    }
    common->holders = __builtin_popcountll(members);
    return common;
  }
};

}  // namespace
