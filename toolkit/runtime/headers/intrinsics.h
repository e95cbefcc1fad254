// Each vendor's intrinsics where the compiler lacks them. macros.h gives the wave operations their usual names.
// None hides the wave's size: a default width is the hardware's, and a ballot has a bit for every lane.

#ifdef __CUDACC_RTC__  // HIP's, on NVIDIA

// HIP's forms act on the lanes that are active.
#define TK_SHUFFLE(name)                                                                       \
  template <class T> __device__ __forceinline__ T tk_##name(T value, int n, int width = 32) {  \
    const unsigned active = __activemask();                                                    \
    return tk_dialect::by_words(value, [=](unsigned word) { return __##name##_sync(active, word, n, width); }); \
  }
TK_SHUFFLE(shfl) TK_SHUFFLE(shfl_up) TK_SHUFFLE(shfl_down) TK_SHUFFLE(shfl_xor)
#undef TK_SHUFFLE
TK_FALLBACK unsigned long long tk_ballot(int vote) { return __ballot_sync(__activemask(), vote); }
TK_FALLBACK int tk_any(int vote) { return __any_sync(__activemask(), vote); }
TK_FALLBACK int tk_all(int vote) { return __all_sync(__activemask(), vote); }
TK_FALLBACK unsigned __lane_id() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }
TK_FALLBACK void abort() { __trap(); }
// These are CUDA's, but NVRTC does not declare them.
#if __CUDA_ARCH__ >= 900
TK_FALLBACK void cudaGridDependencySynchronize() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TK_FALLBACK void cudaTriggerProgrammaticLaunchCompletion() { asm volatile("griddepcontrol.launch_dependents;"); }
#endif

#else  // CUDA's, on AMD and the emulator

#ifdef TK_EMULATOR
#define TK_AND_SITE , TK_SITE
#define TK_PASS_SITE , site
#else
#define TK_AND_SITE
#define TK_PASS_SITE
#define assert(holds) ((holds) ? (void)0 : __assert_fail(#holds, __FILE__, __LINE__, __func__))
TK_FALLBACK void __trap() { __builtin_trap(); }
TK_FALLBACK void __nanosleep(unsigned ns) { for (unsigned slept = 0; slept < ns; slept += 32) __builtin_amdgcn_s_sleep(1); }
#endif

namespace tk_dialect {
// A mask of 32 bits cannot name the lanes of a wave of 64, so there the call acts on the lanes that are active,
// as HIP's form without a mask does.
template <class Mask> constexpr bool names_lanes = sizeof(Mask) * 8 >= TK_HARDWARE_WAVE_SIZE;
// Whether the mask goes to the back end's own form, which ROCm has from 7 on, for masks of 64 bits.
#ifdef TK_EMULATOR
template <class Mask> constexpr bool has_own_form = names_lanes<Mask>;
template <class Mask> constexpr bool has_own_reductions = false;
#else
template <class Mask> constexpr bool has_own_form = HIP_VERSION_MAJOR >= 7 && sizeof(Mask) == 8;
template <class Mask> constexpr bool has_own_reductions = has_own_form<Mask>;
#endif
}  // namespace tk_dialect

#define TK_SHUFFLE(name)                                                                                        \
  template <class Mask, class T> __device__ __forceinline__                                                     \
  T tk_##name##_sync(Mask mask, T value, int n, int width = TK_HARDWARE_WAVE_SIZE TK_AND_SITE) {                \
    return tk_dialect::by_words(value, [=](auto word) -> unsigned {                                             \
      if constexpr (tk_dialect::has_own_form<Mask>) return __##name##_sync(mask, word, n, width TK_PASS_SITE);  \
      else return __##name(word, n, width TK_PASS_SITE);                                                        \
    });                                                                                                         \
  }
TK_SHUFFLE(shfl) TK_SHUFFLE(shfl_up) TK_SHUFFLE(shfl_down) TK_SHUFFLE(shfl_xor)
#undef TK_SHUFFLE

template <class Mask> __device__ __forceinline__ unsigned long long tk_ballot_sync(Mask mask, int vote TK_AND_SITE) {
  if constexpr (tk_dialect::has_own_form<Mask>) return __ballot_sync(mask, vote TK_PASS_SITE);
  else if constexpr (tk_dialect::names_lanes<Mask>) return __ballot(vote TK_PASS_SITE) & mask;
  else return __ballot(vote TK_PASS_SITE);
}
template <class Mask> __device__ __forceinline__ int tk_any_sync(Mask mask, int vote TK_AND_SITE) {
  return tk_ballot_sync(mask, vote TK_PASS_SITE) != 0;
}
template <class Mask> __device__ __forceinline__ int tk_all_sync(Mask mask, int vote TK_AND_SITE) {
  return tk_ballot_sync(mask, !vote TK_PASS_SITE) == 0;
}
template <class Mask = unsigned long long>
__device__ __forceinline__ void tk_syncwarp(Mask mask = ~0ull TK_AND_SITE) {
#ifdef TK_EMULATOR
  tk_ballot_sync(mask, 0, site);
#else
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#endif
}

#define TK_EACH_MEMBER(lane) \
  for (unsigned long long rest = tk_ballot_sync(mask, 1 TK_PASS_SITE), lane; rest && (lane = __ffsll(rest) - 1, true); rest &= rest - 1)
template <class Mask, class T> __device__ unsigned long long tk_match_any_sync(Mask mask, T value TK_AND_SITE) {
  unsigned long long same = 0;
  TK_EACH_MEMBER(lane) same |= (unsigned long long)(tk_shfl_sync(mask, value, lane) == value) << lane;
  return same;
}
#define TK_REDUCE(name, start, combined)                                                     \
  template <class Mask, class T> __device__ T tk_##name##_sync(Mask mask, T value TK_AND_SITE) { \
    if constexpr (tk_dialect::has_own_reductions<Mask>) return __##name##_sync(mask, value); \
    T a = start;                                                                             \
    TK_EACH_MEMBER(lane) { const T b = tk_shfl_sync(mask, value, lane); a = combined; }      \
    return a;                                                                                \
  }
TK_REDUCE(reduce_add, 0, a + b) TK_REDUCE(reduce_min, value, b < a ? b : a) TK_REDUCE(reduce_max, value, b > a ? b : a)
TK_REDUCE(reduce_and, value, a & b) TK_REDUCE(reduce_or, value, a | b) TK_REDUCE(reduce_xor, 0, a ^ b)
#undef TK_REDUCE
#undef TK_EACH_MEMBER
#if !defined(TK_EMULATOR) && HIP_VERSION_MAJOR < 7
TK_FALLBACK unsigned long long __activemask() { return __ballot(1); }
#endif

// Hints for NVIDIA's caches, which change no result.
#define TK_LOAD(name) template <class T> __device__ __forceinline__ T name(const T* address) { return *address; }
TK_LOAD(__ldg) TK_LOAD(__ldca) TK_LOAD(__ldcg) TK_LOAD(__ldcs) TK_LOAD(__ldlu) TK_LOAD(__ldcv)
#undef TK_LOAD
#define TK_STORE(name) \
  template <class T> __device__ __forceinline__ void name(T* address, typename tk_dialect::as_given<T>::type value) { *address = value; }
TK_STORE(__stwb) TK_STORE(__stcg) TK_STORE(__stcs) TK_STORE(__stwt)
#undef TK_STORE
// Launches here never overlap, so there is nothing to wait for.
TK_FALLBACK void cudaGridDependencySynchronize() {}
TK_FALLBACK void cudaTriggerProgrammaticLaunchCompletion() {}

#define TK_SCOPED(name, scope) \
  template <class T, class... Values> __device__ __forceinline__ T name##scope(T* address, Values... values) { return name(address, T(values)...); }
#ifdef TK_EMULATOR
#define TK_SCOPES(name) TK_SCOPED(name, _block) TK_SCOPED(name, _system)
#else
#define TK_SCOPES(name) TK_SCOPED(name, _block)
#endif
TK_SCOPES(atomicAdd) TK_SCOPES(atomicSub) TK_SCOPES(atomicExch) TK_SCOPES(atomicMin) TK_SCOPES(atomicMax)
TK_SCOPES(atomicAnd) TK_SCOPES(atomicOr) TK_SCOPES(atomicXor) TK_SCOPES(atomicInc) TK_SCOPES(atomicDec)
TK_SCOPES(atomicCAS)
#undef TK_SCOPES
#undef TK_SCOPED

template <class T> __device__ __forceinline__ T __dp4a(T a, T b, T sum) {
  constexpr bool is_signed = T(-1) < T(0);
  for (int shift = 0; shift < 32; shift += 8) {
    sum += is_signed ? int8_t(a >> shift) * int8_t(b >> shift) : uint8_t(a >> shift) * uint8_t(b >> shift);
  }
  return sum;
}

#endif

#ifndef __HIPCC_RTC__  // HIP's, on NVIDIA and the emulator
TK_FALLBACK unsigned __bitextract_u32(unsigned word, unsigned first, unsigned count) {
  return count & 31 ? word >> (first & 31) & ((1u << (count & 31)) - 1) : 0;
}
template <class T> __device__ __forceinline__ T unsafeAtomicAdd(T* address, typename tk_dialect::as_given<T>::type value) {
  return atomicAdd(address, value);
}
#endif
