#include "dispatch.h"

#include <algorithm>
#include <list>
#include <memory>
#include <random>

#include "memory.h"
#include "wave.h"

namespace {

// What a kernel finds where it has written nothing.
constexpr u8 POISON = 0xcd;
constexpr int LONGEST_TURN = 200;  // in instructions
constexpr u32 DYNAMIC_STACK_BYTES = 1024;

// The start of HSA's packet, from which a kernel may read its sizes.
struct DispatchPacket {
  u16 header, dimensions;
  u16 block[3], reserved;
  u32 threads[3];
  u32 scratch_bytes, lds_bytes;
  u64 rest[4];
};

struct Block {
  int compute_unit;
  std::vector<u8> lds;
  std::vector<Wave> waves;
};

Dim3 position(u64 number, const Dim3& size) {
  return {u32(number % size[0]), u32(number / size[0] % size[1]), u32(number / size[0] / size[1])};
}

class Grid {
 public:
  Grid(Device& device, Launch& launch)
      : device(device), launch(launch), descriptor(*launch.kernel->descriptor), memory(device) {
    if (descriptor.preloaded_arguments) stop_at_unknown("arguments that are preloaded into registers");
    if (descriptor.float_mode() & ~Wave::DENORMAL_BITS) stop_at_unknown("rounding other than to the nearest");
    for (int axis = 0; axis < 3; axis++) {
      packet.block[axis] = launch.block[axis];
      packet.threads[axis] = launch.grid[axis] * launch.block[axis];
    }
    packet.lds_bytes = launch.lds_bytes();
    memory.allow(&packet, sizeof packet);
    memory.allow(launch.arguments.data(), launch.arguments.size());
    for (u64 thread = 0; thread < volume(launch.block); thread++) {
      const auto [x, y, z] = position(thread, launch.block);
      thread_indices.push_back(x | y << 10 | z << 20);
    }
  }

  // Gives each resident wave a turn.
  Progress advance() {
    deal_blocks();
    for (auto next = resident.begin(); next != resident.end();) {
      const auto block = next++;
      if (take_turns(*block)) continue;
      blocks_on[block->compute_unit]--;
      spare.splice(spare.end(), resident, block);
    }
    if (resident.empty() && dealt == volume(launch.grid)) return Progress::done;
    return memory.has_used_host_memory ? Progress::may_wait_for_host : Progress::going_on;
  }

 private:
  int waves_per_block() const { return (volume(launch.block) - 1) / descriptor.wave_size() + 1; }

  // Wave slots and LDS limit how many blocks a CU holds. Registers do not.
  void deal_blocks() {
    const int by_lds = LDS_BYTES / std::max<u64>(launch.lds_bytes(), 1);
    const int most = std::min(WAVES_PER_COMPUTE_UNIT / waves_per_block(), by_lds);
    for (; dealt < volume(launch.grid); dealt++) {
      const auto emptiest = std::ranges::min_element(blocks_on);
      if (*emptiest == most) return;
      ++*emptiest;
      if (spare.empty()) spare.emplace_back();
      resident.splice(resident.end(), spare, spare.begin());
      start_block(resident.back(), emptiest - blocks_on.begin());
    }
  }

  void start_block(Block& block, int compute_unit) {
    block.compute_unit = compute_unit;
    block.lds.assign(launch.lds_bytes(), POISON);
    block.waves.resize(waves_per_block());
    for (size_t number = 0; number < block.waves.size(); number++) {
      Wave& wave = block.waves[number];
      start_wave(wave, block);
      fill_scalars(wave, number);
      fill_vectors(wave, number);
    }
  }

  void start_wave(Wave& wave, Block& block) {
    wave.device = &device;
    wave.code = launch.code;
    wave.memory = &memory;
    wave.compute_unit = block.compute_unit;
    wave.size = descriptor.wave_size();
    wave.state = Wave::State::running;
    wave.pc = descriptor.entry();
    wave.float_mode = descriptor.float_mode();
    wave.lds = block.lds;
    const u32 stack_bytes = descriptor.has_dynamic_stack() ? DYNAMIC_STACK_BYTES : 0;
    wave.scratch.assign(wave.size * (descriptor.scratch_bytes + stack_bytes), POISON);
  }

  void fill_scalars(Wave& wave, int wave_number) {
    std::memset(wave.scalars, POISON, sizeof wave.scalars);
    // Those that the descriptor's properties ask for come first, in this order.
    const struct { u64 value; int words; } offered[] = {
        {0, 4},                             // the scratch buffer
        {u64(&packet), 2},
        {0, 2},                             // the queue
        {u64(launch.arguments.data()), 2},
        {0, 2},                             // the launch's number
        {0, 2},                             // the base of flat scratch
        {descriptor.scratch_bytes, 1},
    };
    u32* next = wave.scalars;
    for (int bit = 0; const auto [value, words] : offered) {
      if (!bit_field(descriptor.properties, bit++, 1)) continue;
      for (int word = 0; word < words; word++) *next++ = word < 2 ? value >> 32 * word : 0;
    }

    next = wave.scalars + descriptor.user_register_count();
    const Dim3 block_index = position(dealt, launch.grid);
    if (device.target.generation >= 12) {
      wave.scalars[TTMP + 7] = block_index[2] << 16 | block_index[1];
      wave.scalars[TTMP + 8] = wave_number << 25;
      wave.scalars[TTMP + 9] = block_index[0];
      return;
    }
    for (int axis = 0; axis < 3; axis++)
      if (descriptor.wants_block_index(axis)) *next++ = block_index[axis];
    if (descriptor.wants_scratch_offset()) *next = 0;
  }

  void fill_vectors(Wave& wave, int wave_number) {
    const Kernel& kernel = *launch.kernel;
    const u32 count = kernel.accumulators ? ACCUMULATORS + kernel.accumulators : std::max(kernel.vector_registers, 1u);
    wave.vector_file.resize(count - SPARE);
    std::memset(wave.vector_file.data(), POISON, wave.vector_file.size() * sizeof(Register));
    wave.vectors = wave.vector_file.data() - SPARE;

    const int first = wave_number * wave.size;
    const int threads = std::min<int>(wave.size, thread_indices.size() - first);
    std::copy_n(&thread_indices[first], threads, wave.vectors[0].lanes);
    wave.scalars[EXEC + 1] = 0;  // compilers read all 64 bits even in a wave of 32
    wave.set_mask(EXEC, low_bits(threads));
  }

  // Whether the block has more to do.
  bool take_turns(Block& block) {
    using State = Wave::State;
    bool any_runs = false, any_waits = false;
    for (Wave& wave : block.waves) {
      if (wave.state == State::running) wave.run(1 + random() % LONGEST_TURN);
      if (wave.state == State::asleep) wave.state = State::running;
      any_runs |= wave.state == State::running;
      any_waits |= wave.state == State::at_barrier;
    }
    if (any_runs) return true;
    for (Wave& wave : block.waves)
      if (wave.state == State::at_barrier) wave.state = State::running;
    return any_waits;
  }

  Device& device;
  Launch& launch;
  const Descriptor& descriptor;
  KernelMemory memory;
  DispatchPacket packet = {.dimensions = 3};
  std::vector<u32> thread_indices;  // as v0 holds them
  std::minstd_rand random;          // the same for each launch, so that its time is too
  std::list<Block> resident, spare;
  std::array<int, COMPUTE_UNITS> blocks_on = {};
  u64 dealt = 0;
};

}  // namespace

Device::Work work_of(Device& device, Launch launch) {
  return [&device, launch = std::move(launch), grid = std::shared_ptr<Grid>()]() mutable {
    if (!grid) {
      device.clock_ticks += GAP_TICKS + START_TICKS;
      grid = std::make_shared<Grid>(device, launch);
    }
    return grid->advance();
  };
}
