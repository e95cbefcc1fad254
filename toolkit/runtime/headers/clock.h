// A clock that all CUs share. The worker measures its rate.
__device__ __forceinline__ unsigned long long tk_now() {
#if defined(TK_EMULATOR) || defined(TK_HOST)
  return tk_clock_ns();
#elif defined(__HIPCC_RTC__)
  return wall_clock64();
#else
  unsigned long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns)::"memory");
  return ns;
#endif
}
