// Cooperative groups: blocks, tiles and their collectives. NVIDIA's are used as they are, hipRTC's lack only the
// collectives, and the emulator has none. The unit that includes this says which collectives the kernel uses.

#ifdef __CUDACC_RTC__
#include <cooperative_groups.h>
#if TK_GROUP_REDUCE
#include <cooperative_groups/reduce.h>
#endif
#if TK_GROUP_SCAN
#include <cooperative_groups/scan.h>
#endif
#else

#ifdef TK_EMULATOR
namespace cooperative_groups {

// A block, or a tile of adjacent lanes within a wave.
class thread_group {
 public:
  thread_group() = default;
  explicit thread_group(unsigned tile_size) : tile_size(tile_size) {}
  unsigned size() const { return tile_size ? tile_size : blockDim.x * blockDim.y * blockDim.z; }
  unsigned num_threads() const { return size(); }
  unsigned thread_rank() const { return tk_thread() % size(); }
  void sync(TK_SITE) const { tile_size ? __syncwarp(lanes(), site) : __syncthreads(site); }

 protected:
  int first_lane() const { return __lane_id() - thread_rank(); }
  unsigned long long lanes() const { return ~0ull >> (64 - tile_size) << first_lane(); }
  unsigned tile_size = 0;  // for a block
};

struct thread_block : thread_group {
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

template <unsigned Size, class Parent = void> class thread_block_tile : public thread_group {
  static_assert(Size <= warpSize && (Size & (Size - 1)) == 0, "a tile is a power of two, up to the wave's size");

 public:
  explicit thread_block_tile(const thread_group& parent) : thread_group(Size), parent(parent) {}
  template <class Other> thread_block_tile(const thread_block_tile<Size, Other>& tile) : thread_block_tile(tile.parent) {}
  static constexpr unsigned size() { return Size; }
  static constexpr unsigned num_threads() { return Size; }
  unsigned meta_group_rank() const { return parent.thread_rank() / Size; }
  unsigned meta_group_size() const { return (parent.size() + Size - 1) / Size; }
#define TK_SHUFFLE(name) \
  template <class T> T name(T value, int n, TK_SITE) const { return tk_##name##_sync(lanes(), value, n, Size, site); }
  TK_SHUFFLE(shfl) TK_SHUFFLE(shfl_up) TK_SHUFFLE(shfl_down) TK_SHUFFLE(shfl_xor)
#undef TK_SHUFFLE
  unsigned long long ballot(int vote, TK_SITE) const { return __ballot_sync(lanes(), vote, site) >> first_lane(); }
  int any(int vote, TK_SITE) const { return __any_sync(lanes(), vote, site); }
  int all(int vote, TK_SITE) const { return __all_sync(lanes(), vote, site); }
  template <class T> unsigned long long match_any(T value, TK_SITE) const {
    return tk_match_any_sync(lanes(), value, site) >> first_lane();
  }
  thread_group parent;
};

// For indexing alone: no launch here is cooperative, so it has no `sync`.
struct grid_group {
  static unsigned long long num_blocks() { return (unsigned long long)gridDim.x * gridDim.y * gridDim.z; }
  static unsigned long long block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + (unsigned long long)gridDim.y * blockIdx.z); }
  static unsigned long long size() { return num_blocks() * thread_block().size(); }
  static unsigned long long num_threads() { return size(); }
  static unsigned long long thread_rank() { return block_rank() * thread_block().size() + tk_thread(); }
  static dim3 group_dim() { return gridDim; }
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline thread_block_tile<1> this_thread() { return thread_block_tile<1>(thread_block()); }
template <unsigned Size, class Parent> thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<Size, Parent>(parent);
}
inline thread_group tiled_partition(const thread_group&, unsigned size) {
  if (size > warpSize || size & (size - 1)) tk_fail("a tile is a power of two, up to the wave's size");
  return thread_group(size);
}
inline void sync(const thread_group& group, TK_SITE) { group.sync(site); }

}  // namespace cooperative_groups
#endif

namespace tk_collectives {

#define TK_OPERATION(name, result) \
  template <class T> struct name { __device__ T operator()(T a, T b) const { return result; } };
TK_OPERATION(plus, a + b) TK_OPERATION(less, b < a ? b : a) TK_OPERATION(greater, a < b ? b : a)
TK_OPERATION(bit_and, a & b) TK_OPERATION(bit_or, a | b) TK_OPERATION(bit_xor, a ^ b)
#undef TK_OPERATION

// A tile's type has `shfl_xor`, which keeps these from being chosen for anything else.
#define TK_FOR_TILES \
  template <class Tile, class T, class Combine = plus<T>, class = decltype(((Tile*)nullptr)->shfl_xor(0, 0))> __device__ __forceinline__
TK_FOR_TILES T reduce(const Tile& tile, T value, Combine combine) {
  for (unsigned distance = tile.size() / 2; distance > 0; distance /= 2)
    value = combine(value, tk_dialect::by_words(value, [&](unsigned word) { return tile.shfl_xor(word, distance); }));
  return value;
}
TK_FOR_TILES T inclusive_scan(const Tile& tile, T value, Combine combine = {}) {
  for (unsigned distance = 1; distance < tile.size(); distance *= 2) {
    const T earlier = tk_dialect::by_words(value, [&](unsigned word) { return tile.shfl_up(word, distance); });
    if (tile.thread_rank() >= distance) value = combine(earlier, value);
  }
  return value;
}
TK_FOR_TILES T exclusive_scan(const Tile& tile, T value, Combine combine = {}) {
  value = tk_collectives::inclusive_scan(tile, value, combine);
  value = tk_dialect::by_words(value, [&](unsigned word) { return tile.shfl_up(word, 1); });
  return tile.thread_rank() ? value : T{};
}
#undef TK_FOR_TILES

}  // namespace tk_collectives

// Looked in only for what the namespace lacks, so that a ROCm that has these uses its own.
namespace cooperative_groups { using namespace tk_collectives; }
#endif
