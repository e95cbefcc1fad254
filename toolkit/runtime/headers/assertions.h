// Stands for <assert.h>. Unless NDEBUG is set, `assert` is left for the compiler to expand.
#undef assert
#ifdef NDEBUG
#define assert(holds) ((void)0)
#endif
