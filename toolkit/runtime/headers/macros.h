// The macros of the standard headers and the vendors' runtimes. This is preprocessed before the user's source,
// so that an #if there sees them.
#define NULL nullptr
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN (-128)
#define CHAR_MAX 127
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-2147483647 - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295u
#define LONG_MIN (-9223372036854775807l - 1)
#define LONG_MAX 9223372036854775807l
#define ULONG_MAX 18446744073709551615ul
#define LLONG_MIN (-9223372036854775807ll - 1)
#define LLONG_MAX 9223372036854775807ll
#define ULLONG_MAX 18446744073709551615ull
#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-2147483647 - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295u
#define INT64_MIN (-9223372036854775807ll - 1)
#define INT64_MAX 9223372036854775807ll
#define UINT64_MAX 18446744073709551615ull
#define SIZE_MAX 18446744073709551615ul
#define UINTPTR_MAX 18446744073709551615ul
#define RAND_MAX 2147483647
#define INT32_C(n) n
#define UINT32_C(n) n##u
#define INT64_C(n) n##ll
#define UINT64_C(n) n##ull
#define PRId32 "d"
#define PRIu32 "u"
#define PRId64 "lld"
#define PRIu64 "llu"

#define FLT_RADIX 2
#define FLT_MANT_DIG 24
#define FLT_MIN 1.17549435082228750797e-38f
#define FLT_MAX 3.40282346638528859812e+38f
#define FLT_EPSILON 1.1920928955078125e-7f
#define DBL_MANT_DIG 53
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308
#define DBL_EPSILON 2.220446049250313e-16
// NVRTC has no built-in for these.
#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#define HUGE_VALF (__builtin_bit_cast(float, 0x7f800000))
#define HUGE_VAL (__builtin_bit_cast(double, 0x7ff0000000000000ll))

#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LOG10E 0.434294481903251827651
#define M_LN2 0.693147180559945309417
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.785398163397448309616
#define M_1_PI 0.318309886183790671538
#define M_2_PI 0.636619772367581343076
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.707106781186547524401
#define CUDART_INF_F HUGE_VALF
#define CUDART_INF HUGE_VAL
#define CUDART_NAN_F (__builtin_bit_cast(float, 0x7fffffff))
#define CUDART_NAN (__builtin_bit_cast(double, 0xfff8000000000000ull))
#define CUDART_MAX_NORMAL_F 3.40282346638528859812e+38f
#define CUDART_PI_F 3.141592654f
#define CUDART_PI 3.14159265358979323846
#define CUDART_SQRT_HALF_F 0.707106781f
#define CUDART_SQRT_TWO_F 1.414213562f
#define CUDART_L2E_F 1.442695041f
#define CUDART_LN2_F 0.693147181f
#define HIP_INF_F CUDART_INF_F
#define HIP_NAN_F CUDART_NAN_F
#define HIP_PI_F CUDART_PI_F

#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z
#define register
#define __extension__
// The host never touches a variable here except by copying.
#define __managed__ __device__

// Each vendor declares some of the other's wave operations in a form that does not work. intrinsics.h has ours.
#if defined(__NVCC__)
#define offsetof(type, member) ((size_t)&((type*)0)->member)
#define __shfl tk_shfl
#define __shfl_up tk_shfl_up
#define __shfl_down tk_shfl_down
#define __shfl_xor tk_shfl_xor
#define __ballot tk_ballot
#define __any tk_any
#define __all tk_all
#else
#define offsetof(type, member) __builtin_offsetof(type, member)
#define __grid_constant__
#define __builtin_align__(bytes) __attribute__((aligned(bytes)))
#define __shfl_sync tk_shfl_sync
#define __shfl_up_sync tk_shfl_up_sync
#define __shfl_down_sync tk_shfl_down_sync
#define __shfl_xor_sync tk_shfl_xor_sync
#define __ballot_sync tk_ballot_sync
#define __any_sync tk_any_sync
#define __all_sync tk_all_sync
#define __match_any_sync tk_match_any_sync
#define __reduce_add_sync tk_reduce_add_sync
#define __reduce_min_sync tk_reduce_min_sync
#define __reduce_max_sync tk_reduce_max_sync
#define __reduce_and_sync tk_reduce_and_sync
#define __reduce_or_sync tk_reduce_or_sync
#define __reduce_xor_sync tk_reduce_xor_sync
#define __syncwarp tk_syncwarp
#endif
