// Logs where and when each block runs. A watched kernel's body starts with a Watch, whose end follows every return.
// It holds nothing in between, so that it costs the kernel as few registers as it can. unit.py puts this and clock.h
// in the namespace tk_watch.

// A block's record: when it began, where, its number, and then when each of its waves ended.
enum { START, PLACE, BLOCK, ENDS };

#ifdef TK_EMULATOR
typedef volatile unsigned long long Word;  // or a wave's lanes, which read different times there, would race
#else
typedef unsigned long long Word;
#endif

struct Log {
  const unsigned long long* records;  // const, so that it is not restored between samples
  unsigned long long blocks;          // with `threads`, what tells this launch from another of the same kernel
  unsigned threads, shift;            // one block in each 2^shift is logged
};

__constant__ Log setting;

// As the hardware gives it. hardware_ids.py reads its fields.
__device__ __forceinline__ unsigned long long place() {
#define TK_WHOLE_REGISTER(number) (unsigned long long)(unsigned)__builtin_amdgcn_s_getreg(31 << 11 | (number))
#if defined(TK_EMULATOR)
  return tk_slot();
#elif defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
  return TK_WHOLE_REGISTER(20) << 32 | TK_WHOLE_REGISTER(4);  // XCC_ID and HW_ID
#elif defined(__GFX9__)
  return TK_WHOLE_REGISTER(4);
#elif defined(__AMDGCN__)
  return TK_WHOLE_REGISTER(23);  // HW_ID1. HIP's own __smid reads another register on gfx12
#else
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  return sm;
#endif
#undef TK_WHOLE_REGISTER
}

struct Watch {
  static __device__ __forceinline__ unsigned thread() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }

  static __device__ __forceinline__ unsigned long long block() {
    return blockIdx.x + gridDim.x * (blockIdx.y + (unsigned long long)gridDim.y * blockIdx.z);
  }

  // Null if this block is not logged. A hash chooses in each group, as a fixed step could meet the same CUs each time.
  static __device__ __forceinline__ Word* record() {
    const Log& log = setting;
    const unsigned long long group = block() >> log.shift, mask = (1ull << log.shift) - 1;
    const bool is_chosen = ((block() ^ unsigned(group) * 2654435761u >> 8) & mask) == 0;
    const bool is_this_launch = blockDim.x * blockDim.y * blockDim.z == log.threads &&
                                (unsigned long long)gridDim.x * gridDim.y * gridDim.z == log.blocks;
    const unsigned words = ENDS + (log.threads + TK_HARDWARE_WAVE_SIZE - 1) / TK_HARDWARE_WAVE_SIZE;
    return is_chosen && is_this_launch ? (Word*)log.records + group * words : nullptr;
  }

  __device__ __forceinline__ Watch() {
    if (thread() != 0) return;
    const unsigned long long start = tk_now();
    if (Word* own = record()) {
      own[START] = start;
      own[PLACE] = place();
      own[BLOCK] = block();
    }
  }

  // Every lane writes, so the one that leaves last is what stays.
  __device__ __forceinline__ ~Watch() {
    if (Word* own = record()) own[ENDS + thread() / TK_HARDWARE_WAVE_SIZE] = tk_now();
  }
};
