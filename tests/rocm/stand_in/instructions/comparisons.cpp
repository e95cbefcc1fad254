#include "arithmetic.h"

namespace {

// The decoder reads v_cmpx as v_cmp.
template <class T> std::string named(const std::string& relation) {
  return typed<T>("v_cmp_" + relation + "_# s_cmp_" + relation + "_# s_cmpk_" + relation + "_#");
}

template <class T> void define_order() {
  operation(named<T>("eq"), [](T a, T b) { return a == b; });
  operation(named<T>("lt"), [](T a, T b) { return a < b; });
  operation(named<T>("le"), [](T a, T b) { return a <= b; });
  operation(named<T>("gt"), [](T a, T b) { return a > b; });
  operation(named<T>("ge"), [](T a, T b) { return a >= b; });
  operation(named<T>("lg") + " " + named<T>("ne"), [](T a, T b) { return a < b || a > b; });
}

// The bit of a class mask: two kinds of NaN, then the numbers from minus infinity to plus infinity.
template <class Bits, int FRACTION_BITS> int class_of(Bits bits) {
  constexpr Bits sign = Bits(1) << (8 * sizeof(Bits) - 1), least_normal = Bits(1) << FRACTION_BITS;
  constexpr Bits infinity = sign - least_normal;
  const Bits magnitude = bits & ~sign;
  if (magnitude > infinity) return magnitude & least_normal / 2 ? 1 : 0;
  const int rank = (magnitude > 0) + (magnitude >= least_normal) + (magnitude == infinity);
  return bits & sign ? 5 - rank : 6 + rank;
}

template <class T, class Bits, int FRACTION_BITS> void define_float_order() {
  define_order<T>();
  operation(named<T>("neq"), [](T a, T b) { return a != b; });
  operation(named<T>("nlt"), [](T a, T b) { return !(a < b); });
  operation(named<T>("nle"), [](T a, T b) { return !(a <= b); });
  operation(named<T>("ngt"), [](T a, T b) { return !(a > b); });
  operation(named<T>("nge"), [](T a, T b) { return !(a >= b); });
  operation(named<T>("nlg"), [](T a, T b) { return !(a < b || a > b); });
  operation(named<T>("o"), [](T a, T b) { return a == a && b == b; });
  operation(named<T>("u"), [](T a, T b) { return a != a || b != b; });
  // It takes bits, since it sees a denormal even where they are flushed.
  operation(named<T>("class"),
            [](Bits a, u32 classes) { return bool(classes >> class_of<Bits, FRACTION_BITS>(a) & 1); });
}

}  // namespace

void define_comparisons() {
  define_order<u16>();
  define_order<i16>();
  define_order<u32>();
  define_order<i32>();
  define_order<u64>();
  define_order<i64>();
  define_float_order<f16, u16, 10>();
  define_float_order<f32, u32, 23>();
  define_float_order<f64, u64, 52>();
  operation("s_bitcmp0_b32", [](u32 a, u32 bit) { return !(a >> (bit & 31) & 1); });
  operation("s_bitcmp1_b32", [](u32 a, u32 bit) { return bool(a >> (bit & 31) & 1); });
  operation("s_bitcmp0_b64", [](u64 a, u32 bit) { return !(a >> (bit & 63) & 1); });
  operation("s_bitcmp1_b64", [](u64 a, u32 bit) { return bool(a >> (bit & 63) & 1); });
}
