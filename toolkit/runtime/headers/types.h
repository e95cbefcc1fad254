// The types of <cstdint> and <cstddef>, which every source gets. The 64-bit ones are `long long`, as in
// hipRTC 6 and NVRTC's own headers, which declare them too.
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
typedef long ssize_t;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
#ifdef TK_EMULATOR
typedef long ptrdiff_t;
typedef long clock_t;
#endif

// Stands for assembly that this compiler cannot take. It is never defined.
extern "C" __device__ void tk_assembly_for_another_gpu();

// A template with nothing to deduce. It gives way to a function of the same name that the user or a newer
// compiler defines, where a plain function would clash.
#define TK_FALLBACK template <class = void> __device__ __forceinline__

namespace tk_dialect {
template <bool Holds, class T = void> struct only_if {};
template <class T> struct only_if<true, T> { typedef T type; };
template <class T> struct as_given { typedef T type; };

// Any value through a shuffle that moves one word.
template <class T, class Shuffle> __device__ __forceinline__ T by_words(T value, Shuffle shuffle) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  for (unsigned& word : words) word = shuffle(word);
  memcpy(&value, words, sizeof(T));
  return value;
}
}  // namespace tk_dialect
