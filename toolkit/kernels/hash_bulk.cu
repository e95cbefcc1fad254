// Bulk insert for a table far larger than the cache. Follows hash_table.cu.
// A random write to memory is slow, so two passes sort the batch by region, and a block then builds each
// region in LDS. All three stream through memory. What does not fit a pass takes the ordinary path.

constexpr int BULK_THREADS = 512, MOST_BINS = 512, REGION_BYTES = 32 * 1024;
constexpr int REGION_BUCKETS = REGION_BYTES / BUCKET_BYTES;
constexpr int PER_THREAD = SLOT_BYTES == 16 ? 4 : 8, TILE = BULK_THREADS * PER_THREAD;

// Bins of equal room. A count may pass that room: the surplus was inserted directly.
struct Bins {
  Slot* slots;
  unsigned* counts;
  unsigned room;
};

// Sorts one tile by bin in LDS, so that each bin's run leaves in one piece. `load(i)` gives the tile's items.
template <class Load>
__device__ __forceinline__ void scatter_tile(const Table& table, int count, Load load, Bins bins, unsigned first_bin,
                                             int shift) {
  typedef wave::group<32> Group;
  __shared__ Slot sorted[TILE];
  __shared__ unsigned starts[MOST_BINS], group_totals[BULK_THREADS / 32];
  __shared__ int offsets[MOST_BINS];
  const auto bin_of = [&](Key key) { return (Probe(key, table.buckets).bucket / REGION_BUCKETS >> shift) - first_bin; };
  const int t = threadIdx.x;

  Slot mine[PER_THREAD];
  unsigned places[PER_THREAD];
#pragma unroll
  for (int k = 0; k < PER_THREAD; k++)
    if (k * BULK_THREADS + t < count) mine[k] = load(k * BULK_THREADS + t);
  starts[t] = 0;
  __syncthreads();
#pragma unroll
  for (int k = 0; k < PER_THREAD; k++) {
    if (k * BULK_THREADS + t >= count) continue;
    const unsigned bin = bin_of(mine[k].key);
    places[k] = bin << 16 | atomicAdd(starts + bin, 1u);
  }
  __syncthreads();

  const unsigned length = starts[t], reserved = length ? atomicAdd(bins.counts + first_bin + t, length) : 0;
  unsigned start = Group::scan(length);
  if (Group::lane() == 31) group_totals[t / 32] = start;
  __syncthreads();
  start += Group::sum(Group::lane() < t / 32 ? group_totals[Group::lane()] : 0) - length;
  starts[t] = start;
  __syncthreads();
#pragma unroll
  for (int k = 0; k < PER_THREAD; k++)
    if (k * BULK_THREADS + t < count) sorted[starts[places[k] >> 16] + (places[k] & 0xFFFF)] = mine[k];
  offsets[t] = min(reserved, bins.room) - start;
  __syncthreads();

  bool surplus = false;
#pragma unroll
  for (int k = 0; k < PER_THREAD; k++) {
    const int i = k * BULK_THREADS + t;
    if (i >= count) continue;
    const Slot slot = sorted[i];
    const unsigned bin = bin_of(slot.key), at = offsets[bin] + i;
    if (at < bins.room) bins.slots[(long long)(first_bin + bin) * bins.room + at] = slot;
    else surplus = true;
  }
#pragma unroll 1
  for (int i = t; surplus && i < count; i += BULK_THREADS) {
    long long index;
    if (unsigned(offsets[bin_of(sorted[i].key)] + i) >= bins.room && place(table, sorted[i], ~0ull, index) == ADDED)
      atomicAdd(&table.counters->size, 1ull);
  }
}

// Pass 1, a block for each tile: into coarse bins of 2^shift regions.
extern "C" __global__ void __launch_bounds__(BULK_THREADS)
sort_coarsely(TABLE_PARAMETERS, const Key* keys, const Value* values, long long n, Slot* coarse, unsigned* counts,
              unsigned room, int shift) {
  TABLE;
  const long long first = (long long)blockIdx.x * TILE;
  const auto load = [&](int i) { return make_slot(keys, values, first + i); };
  scatter_tile(table, min(n - first, (long long)TILE), load, {coarse, counts, room}, 0, shift);
}

// Pass 2, a block for each tile (x) of each coarse bin (y): into regions.
extern "C" __global__ void __launch_bounds__(BULK_THREADS)
sort_finely(TABLE_PARAMETERS, const Slot* coarse, const unsigned* coarse_counts, unsigned coarse_room, Slot* fine,
            unsigned* counts, unsigned room, int shift) {
  TABLE;
  const unsigned first = blockIdx.x * TILE, held = min(coarse_counts[blockIdx.y], coarse_room);
  if (first >= held) return;
  const auto load = [&](int i) { return coarse[(long long)blockIdx.y * coarse_room + first + i]; };
  scatter_tile(table, min(held - first, unsigned(TILE)), load, {fine, counts, room}, blockIdx.y << shift, 0);
}

// Pass 3, a block for each region. Keys whose probes would leave it go to `leftovers`.
extern "C" __global__ void __launch_bounds__(BULK_THREADS)
build_regions(TABLE_PARAMETERS, const Slot* __restrict__ fine, const unsigned* counts, unsigned room, Slot* leftovers) {
  TABLE;
  constexpr int PACKS = REGION_BYTES / 16, WORDS = REGION_BUCKETS / 8;
  __shared__ Pack region[PACKS];
  __shared__ unsigned bits[WORDS];
  const unsigned count = min(counts[blockIdx.x], room);
  if (!count) return;
  Pack* const home = (Pack*)slots + (long long)blockIdx.x * PACKS;
  const Slot* const mine = fine + (long long)blockIdx.x * room;
  Slot next = mine[min(threadIdx.x, count - 1)];
#pragma unroll
  for (int k = 0; k < PACKS / BULK_THREADS; k++) region[k * BULK_THREADS + threadIdx.x] = home[k * BULK_THREADS + threadIdx.x];
  if (threadIdx.x < WORDS) bits[threadIdx.x] = overflow[(long long)blockIdx.x * WORDS + threadIdx.x];
  __syncthreads();

  int added = 0;
  for (unsigned i = threadIdx.x; i < count; i += BULK_THREADS) {
    const Slot slot = next;
    next = mine[min(i + BULK_THREADS, count - 1)];
    Outcome outcome = FULL;
    for (Probe probe(slot.key, table.buckets); slot.key != EMPTY && probe.count < REGION_PROBES;
         probe.advance(table.buckets, REGION_BUCKETS - 1)) {
      int at;
      const unsigned bucket = probe.bucket % REGION_BUCKETS;
      if ((outcome = claim((Slot*)region + bucket * SLOTS, slot, probe.first_slot(), at)) != FULL) break;
      atomicOr(bits + bucket / 8, probe.bit());
    }
    added += outcome == ADDED;
    if (outcome == FULL) leftovers[atomicAdd(&counters->leftovers, 1ull)] = slot;
  }
  add_to(&counters->size, added);
#pragma unroll
  for (int k = 0; k < PACKS / BULK_THREADS; k++) home[k * BULK_THREADS + threadIdx.x] = region[k * BULK_THREADS + threadIdx.x];
  if (threadIdx.x < WORDS) overflow[(long long)blockIdx.x * WORDS + threadIdx.x] = bits[threadIdx.x];
}

extern "C" __global__ void insert_leftovers(TABLE_PARAMETERS, const Slot* leftovers) {
  TABLE;
  int added = 0;
  for (long long i = wave::grid_thread(), index; i < counters->leftovers; i += wave::grid_threads())
    added += place(table, leftovers[i], ~0ull, index) == ADDED;
  add_to(&counters->size, added);
}
