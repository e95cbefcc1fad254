// What the emulator's run-time library needs of the system. It includes nothing, so that it builds in a fraction
// of a second; libc comes from the host process. backend.py joins the library's files, this one first.
typedef unsigned long long u64;
typedef unsigned long word;
struct uint3 { unsigned x, y, z; };
struct Segment { unsigned type, flags; word offset, address, physical, file_bytes, bytes, align; };
struct Library {
  word base;
  const char* name;
  const Segment* segments;
  unsigned short count;
  u64 adds, subs;
  word id, tls;
};
struct Site { const char* file; int line; };
struct ThreadLocal { word module, offset; };
struct Time { long seconds, ns; };

extern "C" {
int pthread_create(word*, const void*, void* (*)(void*), void*);
int pthread_join(word, void**);
int sched_yield();
void* __tls_get_addr(ThreadLocal*);
int clock_gettime(int, Time*);
int dl_iterate_phdr(int (*)(Library*, word, void*), void*);
int madvise(void*, word, int);
int mprotect(void*, word, int);
int snprintf(char*, word, const char*, ...);
void* mmap(void*, word, int, int, int, long);
void* calloc(word, word);
void free(void*);
void* memset(void*, int, word);
int memcmp(const void*, const void*, word);
}

#define INLINE inline __attribute__((always_inline))
#define RARE __attribute__((noinline))
#define EACH_LANE(i, mask) for (u64 rest = mask, i; rest && (i = __builtin_ctzll(rest), true); rest &= rest - 1)

constexpr word MAX_THREADS = 1024, SYSTEM_PAGE_BYTES = 4096;

struct Range {
  word start, bytes;
  bool holds(word address, word size) const { return address - start < bytes && size <= bytes - (address - start); }
};

// Zeros that take no memory until they are touched, or null.
inline void* reserve(word bytes) {
  void* mapped = mmap(nullptr, bytes, 3, 0x4022, -1, 0);  // readable and writable; private, anonymous and lazy
  return mapped == (void*)-1 ? nullptr : mapped;
}

// Makes reserved memory as it was at first. Where pages are larger than ours, it is cleared but not given back.
inline void wipe(void* reserved, word bytes) {
  if (madvise(reserved, bytes, 4)) memset(reserved, 0, bytes);  // 4 is MADV_DONTNEED
}

// A slot in a hash table of 2^bits.
inline word scatter(word key, int bits) { return key * 0x9E3779B97F4A7C15ull >> (64 - bits); }
