// The multimap. Follows hash_table.cu, whose value for a key is here the number of its latest node.
// A chain of nodes holds the key's values, so a million duplicates cost no more probes than one.
#ifndef ITEM_BYTES
#define ITEM_BYTES 4
#endif
#ifndef FAULT
#define FAULT none
#endif

typedef unsigned_of<ITEM_BYTES>::type Item;
struct Node { Item item; unsigned next; };
constexpr unsigned END = ~0u;

// The two mistakes that the study shows. Neither can write outside an array.
enum class Fault { none, assume_64_lanes, masks_of_32_bits };
constexpr int ASSUMED_LANES = Fault::FAULT == Fault::assume_64_lanes ? 64 : wave::size;
constexpr wave::mask_t KEPT_BITS = Fault::FAULT == Fault::masks_of_32_bits ? 0xFFFFFFFFull : ~0ull;
constexpr int MULTI_THREADS = 256;

// The table has room for as many keys as there are nodes.
extern "C" __global__ void append(TABLE_PARAMETERS, Node* nodes, unsigned first_node, const Key* keys,
                                  const Item* items, long long n) {
  TABLE;
  int added = 0;
  for (long long i = wave::grid_thread(), index; i < n; i += wave::grid_threads()) {
    added += place(table, make_slot(keys, nullptr, i), ~0ull, index) == ADDED;
    nodes[first_node + i] = {items[i], atomicExch(&slots[index].value, unsigned(first_node + i))};
  }
  add_to(&counters->size, added);
}

__device__ __forceinline__ unsigned first_node_of(const Table& table, Key key) {
  const Found found = locate(table, key);
  return found.hit ? found.slot.value : END;
}

// Each key's matches, and in `rows` their sum. With `outer`, a key that has none counts one.
extern "C" __global__ void count_matches(TABLE_PARAMETERS, const Node* nodes, const Key* keys, long long n, bool outer,
                                         long long* counts) {
  TABLE;
  u64 sum = 0;
  for (long long i = wave::grid_thread(); i < n; i += wave::grid_threads()) {
    long long count = 0;
    for (unsigned node = first_node_of(table, keys[i]); node != END; node = nodes[node].next) count++;
    sum += counts[i] = count ? count : outer;
  }
  sum = wave::sum(sum);
  if (wave::lane() == 0 && sum) atomicAdd(&counters->rows, sum);
}

// A row for each match. Each wave gathers rows in a buffer of its own, and reserves output with one atomic.
extern "C" __global__ void __launch_bounds__(MULTI_THREADS)
retrieve(TABLE_PARAMETERS, const Node* nodes, const Key* keys, long long n, bool outer, Key* row_keys, Item* row_items,
         bool* row_found, long long room) {
  TABLE;
  struct Match { Key key; Item item; bool found; };
  constexpr int BUFFER = 3 * ASSUMED_LANES;
  __shared__ Match buffers[MULTI_THREADS / ASSUMED_LANES][BUFFER];
  Match* const buffer = buffers[threadIdx.x / ASSUMED_LANES];
  const int lane = threadIdx.x % ASSUMED_LANES;
  int held = 0;

  const auto flush = [&] {
    wave::sync();
    const u64 first = wave::shuffle(lane == 0 ? atomicAdd(&counters->rows, (u64)held) : 0, 0);
    for (int i = lane; i < held && first + i < room; i += ASSUMED_LANES)
      row_keys[first + i] = buffer[i].key, row_items[first + i] = buffer[i].item,
                       row_found[first + i] = buffer[i].found;
    held = 0;
    wave::sync();
  };

  for (long long first = wave::grid_thread() - wave::lane(); first < n; first += wave::grid_threads()) {
    const bool asking = first + wave::lane() < n;
    const Key key = asking ? keys[first + wave::lane()] : 0;
    unsigned node = asking ? first_node_of(table, key) : END;
    bool has_row = node != END || (asking && outer);
    while (const wave::mask_t rows = wave::ballot(has_row) & KEPT_BITS) {
      if (has_row) {
        const Node at = node == END ? Node{0, END} : nodes[node];
        buffer[held + __popcll(rows & ((1ull << lane) - 1))] = {key, at.item, node != END};
        has_row = (node = at.next) != END;
      }
      if ((held += __popcll(rows)) >= BUFFER - ASSUMED_LANES) flush();
    }
  }
  flush();
}
