// Integer and bit operations. Where generations spell one differently, each spelling is listed.
#include <algorithm>
#include <limits>

#include "arithmetic.h"

namespace {

template <class T> constexpr u32 TOP_BIT = 8 * sizeof(T) - 1;

template <class T> T saturate(i64 value) {
  return std::clamp<i64>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

template <class T> void define_bitwise() {
  using Signed = std::make_signed_t<T>;
  const auto bits = [](const char* names) { return typed<T>(names, "b"); };
  operation(bits("v_mov_# s_mov_# v_accvgpr_mov_# v_accvgpr_read_# v_accvgpr_write_#"), [](T a) { return a; });
  operation(bits("v_cndmask_#"), [](T a, T b, bool takes_b) { return takes_b ? b : a; });
  operation(bits("s_cselect_#"), [](T a, T b, bool takes_a) { return takes_a ? a : b; });
  tested_operation(bits("v_not_# s_not_#"), [](T a) -> T { return ~a; });
  tested_operation(bits("v_and_# s_and_#"), [](T a, T b) -> T { return a & b; });
  tested_operation(bits("v_or_# s_or_#"), [](T a, T b) -> T { return a | b; });
  tested_operation(bits("v_xor_# s_xor_#"), [](T a, T b) -> T { return a ^ b; });
  tested_operation(bits("v_xnor_# s_xnor_#"), [](T a, T b) -> T { return ~(a ^ b); });
  tested_operation(bits("s_nand_#"), [](T a, T b) -> T { return ~(a & b); });
  tested_operation(bits("s_nor_#"), [](T a, T b) -> T { return ~(a | b); });
  tested_operation(bits("s_andn2_# s_and_not1_#"), [](T a, T b) -> T { return a & ~b; });
  tested_operation(bits("s_orn2_# s_or_not1_#"), [](T a, T b) -> T { return a | ~b; });

  operation(bits("v_lshlrev_#"), [](u32 by, T a) -> T { return a << (by & TOP_BIT<T>); });
  operation(bits("v_lshrrev_#"), [](u32 by, T a) -> T { return a >> (by & TOP_BIT<T>); });
  operation(typed<Signed>("v_ashrrev_#"), [](u32 by, Signed a) -> Signed { return a >> (by & TOP_BIT<T>); });
  tested_operation(bits("s_lshl_#"), [](T a, u32 by) -> T { return a << (by & TOP_BIT<T>); });
  tested_operation(bits("s_lshr_#"), [](T a, u32 by) -> T { return a >> (by & TOP_BIT<T>); });
  tested_operation(typed<Signed>("s_ashr_#"), [](Signed a, u32 by) -> Signed { return a >> (by & TOP_BIT<T>); });
}

// These exist for 32 and 64 bits. A search that finds no bit gives -1.
template <class T> void define_bit_fields() {
  using Signed = std::make_signed_t<T>;
  const auto bits = [](const char* names) { return typed<T>(names, "b"); };
  tested_operation(bits("s_bcnt1_i32_#"), [](T a) { return std::popcount(a); });
  tested_operation(bits("s_bcnt0_i32_#"), [](T a) { return std::popcount(T(~a)); });
  operation(bits("v_ffbl_# v_ctz_i32_# s_ff1_i32_# s_ctz_i32_#"), [](T a) { return a ? std::countr_zero(a) : -1; });
  operation(bits("s_flbit_i32_# ") + typed<T>("v_ffbh_# v_clz_i32_# s_clz_i32_#"),
            [](T a) { return a ? std::countl_zero(a) : -1; });
  const char* signed_names =
      sizeof(T) == 4 ? "v_ffbh_i32 v_cls_i32 s_flbit_i32 s_cls_i32" : "s_flbit_i32_i64 s_cls_i32_i64";
  operation(signed_names, [](Signed a) {
    const T differing = a < 0 ? ~a : a;
    return differing ? std::countl_zero(differing) : -1;
  });
  operation(bits("v_bfrev_# s_brev_#"), [](T a) -> T { return __builtin_bitreverse64(a) >> (63 - TOP_BIT<T>); });
  operation(bits("v_bfm_# s_bfm_#"),
            [](u32 count, u32 first) -> T { return low_bits(count & TOP_BIT<T>) << (first & TOP_BIT<T>); });
  operation(bits("s_bitset0_#"), [](u32 bit, T old) -> T { return old & ~(T(1) << (bit & TOP_BIT<T>)); });
  operation(bits("s_bitset1_#"), [](u32 bit, T old) -> T { return old | T(1) << (bit & TOP_BIT<T>); });
  tested_operation(typed<T>("s_bfe_#"),
                   [](T a, u32 field) -> T { return bit_field(a, field & TOP_BIT<T>, bit_field(field, 16, 7)); });
  tested_operation(typed<Signed>("s_bfe_#"), [](Signed a, u32 field) -> Signed {
    return sign_extend(a >> (field & TOP_BIT<T>), std::min<int>(bit_field(field, 16, 7), 64));
  });
}

// These exist for 16 and 32 bits, signed or not.
template <class T> void define_whole_numbers() {
  using std::max, std::min;
  operation(typed<T>("v_add_#"), [](T a, T b) -> T { return a + b; });
  operation(typed<T>("v_sub_#"), [](T a, T b) -> T { return a - b; });
  operation(typed<T>("v_subrev_#"), [](T a, T b) -> T { return b - a; });
  operation(typed<T>("v_add_#_clamp"), [](T a, T b) { return saturate<T>(i64(a) + b); });
  operation(typed<T>("v_sub_#_clamp"), [](T a, T b) { return saturate<T>(i64(a) - b); });
  operation(typed<T>("v_mul_lo_# s_mul_# s_mulk_#"), [](T a, T b) -> T { return a * b; });
  operation(typed<T>("v_mad_# v_mad_legacy_#"), [](T a, T b, T c) -> T { return a * b + c; });
  operation(typed<T>("v_min_#"), [](T a, T b) { return min(a, b); });
  operation(typed<T>("v_max_#"), [](T a, T b) { return max(a, b); });
  operation(typed<T>("s_min_#"), [](T a, T b) { return Carried<T>{min(a, b), a < b}; });
  operation(typed<T>("s_max_#"), [](T a, T b) { return Carried<T>{max(a, b), a > b}; });
  operation(typed<T>("v_min3_#"), [](T a, T b, T c) { return min(min(a, b), c); });
  operation(typed<T>("v_max3_#"), [](T a, T b, T c) { return max(max(a, b), c); });
  operation(typed<T>("v_minmax_#"), [](T a, T b, T c) { return max(min(a, b), c); });
  operation(typed<T>("v_maxmin_#"), [](T a, T b, T c) { return min(max(a, b), c); });
  operation(typed<T>("v_med3_#"), [](T a, T b, T c) { return max(min(a, b), min(max(a, b), c)); });
}

Carried<u32> add(u32 a, u32 b, bool carry) {
  const u32 sum = a + b + carry;
  return {sum, carry ? sum <= a : sum < a};
}

Carried<u32> subtract(u32 a, u32 b, bool borrow) { return {a - b - borrow, borrow ? a <= b : a < b}; }

Carried<i32> with_overflow(i64 exact) { return {i32(exact), exact != i32(exact)}; }

void define_carries() {
  operation("v_add_co_u32 s_add_u32 s_add_co_u32", [](u32 a, u32 b) { return add(a, b, false); });
  operation("v_sub_co_u32 s_sub_u32 s_sub_co_u32", [](u32 a, u32 b) { return subtract(a, b, false); });
  operation("v_subrev_co_u32", [](u32 a, u32 b) { return subtract(b, a, false); });
  operation("v_addc_co_u32 v_add_co_ci_u32 s_addc_u32 s_add_co_ci_u32",
            [](u32 a, u32 b, bool carry) { return add(a, b, carry); });
  operation("v_subb_co_u32 v_sub_co_ci_u32 s_subb_u32 s_sub_co_ci_u32",
            [](u32 a, u32 b, bool borrow) { return subtract(a, b, borrow); });
  operation("v_subbrev_co_u32 v_subrev_co_ci_u32", [](u32 a, u32 b, bool borrow) { return subtract(b, a, borrow); });
  operation("s_add_i32 s_add_co_i32 s_addk_i32 s_addk_co_i32", [](i32 a, i32 b) { return with_overflow(i64(a) + b); });
  operation("s_sub_i32 s_sub_co_i32", [](i32 a, i32 b) { return with_overflow(i64(a) - b); });
  operation("s_add_u64", [](u64 a, u64 b) { return a + b; });
  operation("s_sub_u64", [](u64 a, u64 b) { return a - b; });
  tested_operation("s_abs_i32", [](i32 a) { return a < 0 ? -a : a; });
}

u64 product_u24(u32 a, u32 b) { return bit_field(a, 0, 24) * bit_field(b, 0, 24); }

i64 product_i24(i32 a, i32 b) { return i64(a << 8 >> 8) * (b << 8 >> 8); }

void define_products() {
  operation("s_mul_u64", [](u64 a, u64 b) { return a * b; });
  operation("v_mul_hi_u32 s_mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64(a) * b >> 32; });
  operation("v_mul_hi_i32 s_mul_hi_i32", [](i32 a, i32 b) -> i32 { return i64(a) * b >> 32; });
  operation("v_mul_u32_u24", [](u32 a, u32 b) -> u32 { return product_u24(a, b); });
  operation("v_mul_i32_i24", [](i32 a, i32 b) -> i32 { return product_i24(a, b); });
  operation("v_mul_hi_u32_u24", [](u32 a, u32 b) -> u32 { return product_u24(a, b) >> 32; });
  operation("v_mul_hi_i32_i24", [](i32 a, i32 b) -> i32 { return product_i24(a, b) >> 32; });
  operation("v_mad_u32_u24", [](u32 a, u32 b, u32 c) -> u32 { return product_u24(a, b) + c; });
  operation("v_mad_i32_i24", [](i32 a, i32 b, i32 c) -> i32 { return product_i24(a, b) + c; });
  operation("v_mad_u32_u16", [](u16 a, u16 b, u32 c) -> u32 { return u32(a) * b + c; });
  operation("v_mad_i32_i16", [](i16 a, i16 b, i32 c) -> i32 { return a * b + c; });
  operation("v_mad_u64_u32 v_mad_co_u64_u32", [](u32 a, u32 b, u64 c) {
    const u64 sum = u64(a) * b + c;
    return Carried<u64>{sum, sum < c};
  });
  operation("v_mad_i64_i32 v_mad_co_i64_i32", [](i32 a, i32 b, i64 c) {
    const i64 product = i64(a) * b, sum = product + c;
    const bool bit_64 = (product < 0) == (c < 0) ? c < 0 : sum < 0;
    return Carried<i64>{sum, bit_64};
  });
}

u32 permute_bytes(u32 high, u32 low, u32 selectors) {
  const u64 bytes = u64(high) << 32 | low;
  u32 result = 0;
  for (int first = 0; first < 32; first += 8) {
    const u32 selector = bit_field(selectors, first, 8);
    u32 byte = selector == 12 ? 0 : 0xff;
    if (selector < 8) byte = bit_field(bytes, 8 * selector, 8);
    else if (selector < 12) byte = 0xff * bit_field(bytes, 16 * (selector - 8) + 15, 1);  // a half word's sign
    result |= byte << first;
  }
  return result;
}

void define_combinations() {
  operation("v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  operation("v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  operation("v_xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  operation("v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  operation("v_sad_u32", [](u32 a, u32 b, u32 c) { return std::max(a, b) - std::min(a, b) + c; });
  operation("v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  operation("v_lshl_or_b32", [](u32 a, u32 by, u32 c) { return a << (by & 31) | c; });
  operation("v_lshl_add_u32", [](u32 a, u32 by, u32 c) { return (a << (by & 31)) + c; });
  operation("v_lshl_add_u64", [](u64 a, u32 by, u64 c) { return (a << (by & 7)) + c; });
  operation("v_add_lshl_u32", [](u32 a, u32 b, u32 by) { return (a + b) << (by & 31); });
  operation("v_bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  operation("v_bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  operation("v_bfe_u32", [](u32 a, u32 first, u32 count) { return a >> (first & 31) & ((1u << (count & 31)) - 1); });
  operation("v_bfe_i32", [](i32 a, u32 first, u32 count) -> i32 { return sign_extend(a >> (first & 31), count & 31); });
  operation("v_alignbit_b32", [](u32 a, u32 b, u32 by) -> u32 { return (u64(a) << 32 | b) >> (by & 31); });
  operation("v_alignbyte_b32", [](u32 a, u32 b, u32 by) -> u32 { return (u64(a) << 32 | b) >> 8 * (by & 3); });
  operation("v_perm_b32", [](u32 a, u32 b, u32 selectors) { return permute_bytes(a, b, selectors); });
  operation("s_movk_i32", [](i32 a) { return a; });
  operation("s_sext_i32_i8", [](u32 a) -> i32 { return i8(a); });
  operation("s_sext_i32_i16", [](u32 a) -> i32 { return i16(a); });
  operation("s_pack_ll_b32_b16", [](u32 a, u32 b) { return (a & 0xffff) | b << 16; });
  operation("s_pack_lh_b32_b16", [](u32 a, u32 b) { return (a & 0xffff) | (b & 0xffff0000); });
  operation("s_pack_hl_b32_b16", [](u32 a, u32 b) { return a >> 16 | b << 16; });
  operation("s_pack_hh_b32_b16", [](u32 a, u32 b) { return a >> 16 | (b & 0xffff0000); });
}

}  // namespace

void define_integers() {
  define_bitwise<u16>();
  define_bitwise<u32>();
  define_bitwise<u64>();
  define_bit_fields<u32>();
  define_bit_fields<u64>();
  define_whole_numbers<u16>();
  define_whole_numbers<i16>();
  define_whole_numbers<u32>();
  define_whole_numbers<i32>();
  define_carries();
  define_products();
  define_combinations();
}
