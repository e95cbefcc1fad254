// Floating point. What the hardware approximates, such as a reciprocal or a sine, is correctly rounded here.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "arithmetic.h"

namespace {

// For the C library, which has no functions of f16.
template <class T> auto wide(T value) { return std::conditional_t<sizeof(T) == 2, f64, T>(value); }

// A NaN loses to any number, and -0 is less than +0.
template <class T> T least(T a, T b) { return a < b || b != b || (a == b && std::signbit(wide(a))) ? a : b; }

template <class T> T greatest(T a, T b) { return -least<T>(-a, -b); }

template <class T> T fraction_of(T value) {
  const T fraction = value - T(std::floor(wide(value)));
  return fraction == 1 ? from_bits<T>(to_bits(fraction) - 1) : fraction;
}

template <class T> int exponent_of(T value) {
  return value != 0 && std::isfinite(wide(value)) ? std::ilogb(wide(value)) + 1 : 0;
}

f64 radians(f64 turns) { return 2 * std::numbers::pi * (turns - std::rint(turns)); }

// The bits after the point.
constexpr u64 TWO_OVER_PI[] = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

// 53 bits of 2/pi, from where they begin to matter to the sine of `angle`.
f64 piece_of_two_over_pi(f64 angle, u32 piece) {
  const int exponent = bit_field(to_bits(angle), 52, 11);
  const int skipped = 53 * (piece & 31) + std::max(exponent - 1077, 0);
  u64 bits = 0;
  for (size_t at = skipped; at < skipped + 53; at++)
    bits = bits << 1 | (at / 64 < std::size(TWO_OVER_PI) ? bit_field(TWO_OVER_PI[at / 64], 63 - at % 64, 1) : 0);
  return std::ldexp(f64(bits), (exponent >= 1968 ? 128 : 0) - 53 - skipped);
}

template <class T> void define_sums_and_products() {
  operation(typed<T>("v_add_# s_add_#"), [](T a, T b) -> T { return a + b; });
  operation(typed<T>("v_sub_# s_sub_#"), [](T a, T b) -> T { return a - b; });
  operation(typed<T>("v_subrev_#"), [](T a, T b) -> T { return b - a; });
  operation(typed<T>("v_mul_# s_mul_#"), [](T a, T b) -> T { return a * b; });
  operation(typed<T>("v_fma_# v_fma_legacy_# v_fmac_# s_fmac_# v_fmaak_# s_fmaak_# v_fmamk_# s_fmamk_# v_div_fmas_#"),
            [](T a, T b, T c) -> T { return std::fma(wide(a), wide(b), wide(c)); });
  operation(typed<T>("v_mad_# v_mad_legacy_# v_mac_# v_madak_# v_madmk_#"),
            [](T a, T b, T c) -> T { return T(a * b) + c; });
  // A division is a fixed sequence that is correctly rounded. Its last step has both numbers, and does it all.
  operation(typed<T>("v_div_scale_#"), [](T a, T, T) { return Carried<T>{a, false}; });
  operation(typed<T>("v_div_fixup_# v_div_fixup_legacy_#"), [](T, T under, T over) -> T { return over / under; });
}

template <class T> void define_choices() {
  operation(typed<T>("v_min_# s_min_#"), [](T a, T b) { return least(a, b); });
  operation(typed<T>("v_max_# s_max_#"), [](T a, T b) { return greatest(a, b); });
  operation(typed<T>("v_min3_#"), [](T a, T b, T c) { return least(least(a, b), c); });
  operation(typed<T>("v_max3_#"), [](T a, T b, T c) { return greatest(greatest(a, b), c); });
  operation(typed<T>("v_minmax_#"), [](T a, T b, T c) { return greatest(least(a, b), c); });
  operation(typed<T>("v_maxmin_#"), [](T a, T b, T c) { return least(greatest(a, b), c); });
  operation(typed<T>("v_med3_#"), [](T a, T b, T c) {
    const bool has_nan = a != a || b != b || c != c;
    return has_nan ? least(least(a, b), c) : greatest(least(a, b), least(greatest(a, b), c));
  });
  // Not an instruction: the step that the `clamp` modifier adds.
  operation(typed<T>("clamp_#"), [](T a) { return least<T>(greatest<T>(a, 0), 1); });
}

template <class T> void define_functions() {
  operation(typed<T>("v_trunc_# s_trunc_#"), [](T a) -> T { return std::trunc(wide(a)); });
  operation(typed<T>("v_floor_# s_floor_#"), [](T a) -> T { return std::floor(wide(a)); });
  operation(typed<T>("v_ceil_# s_ceil_#"), [](T a) -> T { return std::ceil(wide(a)); });
  operation(typed<T>("v_rndne_# s_rndne_#"), [](T a) -> T { return std::rint(wide(a)); });
  operation(typed<T>("v_fract_#"), [](T a) { return fraction_of(a); });
  operation(typed<T>("v_rcp_# v_rcp_iflag_# s_rcp_#"), [](T a) -> T { return 1 / wide(a); });
  operation(typed<T>("v_sqrt_# s_sqrt_#"), [](T a) -> T { return std::sqrt(wide(a)); });
  operation(typed<T>("v_rsq_# s_rsq_#"), [](T a) -> T { return 1 / std::sqrt(f64(a)); });
  operation(typed<T>("v_exp_# s_exp_#"), [](T a) -> T { return std::exp2(wide(a)); });
  operation(typed<T>("v_log_# s_log_#"), [](T a) -> T { return std::log2(wide(a)); });
  operation(typed<T>("v_sin_#"), [](T turns) -> T { return std::sin(radians(turns)); });
  operation(typed<T>("v_cos_#"), [](T turns) -> T { return std::cos(radians(turns)); });

  using Exponent = std::conditional_t<sizeof(T) == 2, i16, i32>;
  operation(typed<T>("v_ldexp_#"), [](T a, Exponent by) -> T { return std::ldexp(wide(a), by); });
  operation(typed<T>("v_frexp_mant_#"), [](T a) -> T { return std::ldexp(wide(a), -exponent_of(a)); });
  operation(typed<Exponent>("v_frexp_exp_#") + typed<T>("_#"), [](T a) -> Exponent { return exponent_of(a); });
}

template <class T> void define_precision() {
  define_sums_and_products<T>();
  define_choices<T>();
  define_functions<T>();
}

// To an integer, it saturates, and a NaN gives 0.
template <class To, class From> To convert(From value) {
  if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    return value != value ? 0 : To(least<f64>(greatest<f64>(value, Limits::min()), Limits::max()));
  } else {
    return To(value);
  }
}

template <class To, class From> void define_conversion() {
  const std::string types = typed<To>("#_") + typed<From>("#");
  operation("v_cvt_" + types + " s_cvt_" + types, [](From a) { return convert<To>(a); });
}

template <class A, class B> void define_conversions_between() {
  define_conversion<A, B>();
  define_conversion<B, A>();
}

void define_conversions() {
  define_conversions_between<f32, f16>();
  define_conversions_between<f32, f64>();
  define_conversions_between<f16, u16>();
  define_conversions_between<f16, i16>();
  define_conversions_between<f32, u32>();
  define_conversions_between<f32, i32>();
  define_conversions_between<f64, u32>();
  define_conversions_between<f64, i32>();
  operation("v_cvt_f32_ubyte0", [](u32 a) -> f32 { return u8(a); });
  operation("v_cvt_f32_ubyte1", [](u32 a) -> f32 { return u8(a >> 8); });
  operation("v_cvt_f32_ubyte2", [](u32 a) -> f32 { return u8(a >> 16); });
  operation("v_cvt_f32_ubyte3", [](u32 a) -> f32 { return u8(a >> 24); });
  operation("s_cvt_hi_f32_f16", [](u32 a) -> f32 { return from_bits<f16>(a >> 16); });
  operation("v_cvt_flr_i32_f32 v_cvt_floor_i32_f32", [](f32 a) { return convert<i32>(std::floor(a)); });
  operation("v_pack_b32_f16", [](f16 a, f16 b) -> u32 { return to_bits(a) | to_bits(b) << 16; });
}

}  // namespace

void define_floats() {
  define_precision<f16>();
  define_precision<f32>();
  define_precision<f64>();
  define_conversions();
  operation("v_trig_preop_f64", [](f64 angle, u32 piece) { return piece_of_two_over_pi(angle, piece); });
  // The decoder widens those sources that are f16.
  operation("v_fma_mix_f32", [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); });
  operation("v_fma_mixlo_f16 v_fma_mixhi_f16", [](f32 a, f32 b, f32 c) -> f16 { return std::fma(a, b, c); });
}
