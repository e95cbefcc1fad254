// The parts of the standard library that kernels use: types, traits, limits, maths and a few utilities.
// `std` only looks here for what it lacks, since each compiler declares a different few of these itself.
namespace tk_std {

using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t; using ::ptrdiff_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t; using ::size_t;
typedef decltype(nullptr) nullptr_t;
enum class byte : unsigned char {};

template <class T, T Value> struct integral_constant {
  typedef T value_type;
  typedef integral_constant type;
  static constexpr T value = Value;
  constexpr operator T() const { return Value; }
  constexpr T operator()() const { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
typedef bool_constant<true> true_type;
typedef bool_constant<false> false_type;
template <class...> using void_t = void;

template <bool Holds, class T = void> struct enable_if : tk_dialect::only_if<Holds, T> {};
template <bool Holds, class T = void> using enable_if_t = typename enable_if<Holds, T>::type;
template <bool Holds, class A, class B> struct conditional { typedef A type; };
template <class A, class B> struct conditional<false, A, B> { typedef B type; };
template <bool Holds, class A, class B> using conditional_t = typename conditional<Holds, A, B>::type;
template <class A, class B> struct is_same : false_type {};
template <class T> struct is_same<T, T> : true_type {};
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;

#define TK_REMOVE(name, ...)                                         \
  template <class T> struct name { typedef T type; };                \
  template <class T> struct name<__VA_ARGS__> { typedef T type; };   \
  template <class T> using name##_t = typename name<T>::type;
TK_REMOVE(remove_const, const T) TK_REMOVE(remove_volatile, volatile T) TK_REMOVE(remove_pointer, T*)
TK_REMOVE(remove_reference, T&)
#undef TK_REMOVE
template <class T> struct remove_reference<T&&> { typedef T type; };
template <class T> __device__ T decayed(T);
template <class T> __device__ T&& declval();
template <class T> constexpr bool is_integer = false;
#define TK_INTEGER(T) template <> constexpr bool is_integer<signed T> = true; template <> constexpr bool is_integer<unsigned T> = true;
TK_INTEGER(char) TK_INTEGER(short) TK_INTEGER(int) TK_INTEGER(long) TK_INTEGER(long long)
#undef TK_INTEGER
template <class T, class... Listed> constexpr bool is_among = (is_same_v<const volatile T, const volatile Listed> || ...);
template <size_t Bytes, class A, class B, class C, class D>
using sized = conditional_t<Bytes == 1, A, conditional_t<Bytes == 2, B, conditional_t<Bytes == 4, C, D>>>;

#define TK_TYPE(name, ...)                                        \
  template <class T> struct name { typedef __VA_ARGS__ type; };   \
  template <class T> using name##_t = typename name<T>::type;
TK_TYPE(remove_cv, remove_const_t<remove_volatile_t<T>>)
TK_TYPE(remove_cvref, remove_cv_t<remove_reference_t<T>>)
TK_TYPE(decay, decltype(decayed(declval<T>())))
TK_TYPE(make_signed, sized<sizeof(T), int8_t, int16_t, int32_t, int64_t>)
TK_TYPE(make_unsigned, sized<sizeof(T), uint8_t, uint16_t, uint32_t, uint64_t>)
TK_TYPE(underlying_type, __underlying_type(T))
#undef TK_TYPE
template <class A, class B> struct common_type { typedef decay_t<decltype(true ? declval<A>() : declval<B>())> type; };
template <class A, class B> using common_type_t = typename common_type<A, B>::type;

#define TK_TEST(name, ...)                                             \
  template <class T> struct name : bool_constant<(__VA_ARGS__)> {};    \
  template <class T> constexpr bool name##_v = name<T>::value;
TK_TEST(is_integral, is_integer<remove_cv_t<T>> || is_among<T, bool, char>)
TK_TEST(is_floating_point, is_among<T, float, double>)
TK_TEST(is_arithmetic, is_integral_v<T> || is_floating_point_v<T>)
TK_TEST(is_signed, is_among<T, char, signed char, short, int, long, long long, float, double>)
TK_TEST(is_unsigned, is_integral_v<T> && !is_signed_v<T>)
TK_TEST(is_void, is_among<T, void>)
TK_TEST(is_const, !is_same_v<T, remove_const_t<T>>)
TK_TEST(is_pointer, !is_same_v<remove_cv_t<T>, remove_pointer_t<remove_cv_t<T>>>)
TK_TEST(is_enum, __is_enum(T))
TK_TEST(is_trivially_copyable, __is_trivially_copyable(T))
#undef TK_TEST

template <class T, T... Values> struct integer_sequence {};
template <size_t... Values> using index_sequence = integer_sequence<size_t, Values...>;
template <class T, T Count, T... Values> constexpr auto count_up() {
  if constexpr (Count == 0) return integer_sequence<T, Values...>();
  else return count_up<T, Count - 1, Count - 1, Values...>();
}
template <class T, T Count> using make_integer_sequence = decltype(count_up<T, Count>());
template <size_t Count> using make_index_sequence = make_integer_sequence<size_t, Count>;

template <class T> constexpr remove_reference_t<T>&& move(T&& value) { return static_cast<remove_reference_t<T>&&>(value); }
template <class T> constexpr T&& forward(remove_reference_t<T>& value) { return static_cast<T&&>(value); }
template <class To, class From> constexpr To bit_cast(const From& from) { return __builtin_bit_cast(To, from); }
template <class T> constexpr void swap(T& a, T& b) { T held = a; a = b; b = held; }
template <class T> constexpr T min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr T max(const T& a, const T& b) { return a < b ? b : a; }
// With the system's headers int64_t is a long and uint64_t a size_t, so a call may mix what are two types here.
template <class A, class B, class = enable_if_t<!is_same_v<A, B>>> constexpr auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B, class = enable_if_t<!is_same_v<A, B>>> constexpr auto max(A a, B b) { return a < b ? b : a; }
template <class T> constexpr T clamp(const T& value, const T& low, const T& high) { return value < low ? low : high < value ? high : value; }

#define TK_FUNCTOR(name, op) \
  template <class T = void> struct name { template <class A, class B> constexpr auto operator()(const A& a, const B& b) const { return a op b; } };
TK_FUNCTOR(plus, +) TK_FUNCTOR(minus, -) TK_FUNCTOR(multiplies, *) TK_FUNCTOR(less, <) TK_FUNCTOR(greater, >)
TK_FUNCTOR(equal_to, ==)
#undef TK_FUNCTOR

template <class A, class B> struct pair { A first; B second; };
template <class A, class B> constexpr pair<A, B> make_pair(A a, B b) { return {a, b}; }
template <class T, size_t N> struct array {
  typedef T value_type;
  T items[N];
  constexpr T& operator[](size_t i) { return items[i]; }
  constexpr const T& operator[](size_t i) const { return items[i]; }
  constexpr size_t size() const { return N; }
  constexpr T* data() { return items; }
  constexpr const T* data() const { return items; }
  constexpr T* begin() { return items; }
  constexpr const T* begin() const { return items; }
  constexpr T* end() { return items + N; }
  constexpr const T* end() const { return items + N; }
  constexpr void fill(const T& value) { for (T& item : items) item = value; }
};

#define TK_MATHS(name) using ::name; using ::name##f;
TK_MATHS(sqrt) TK_MATHS(cbrt) TK_MATHS(fabs) TK_MATHS(floor) TK_MATHS(ceil) TK_MATHS(trunc) TK_MATHS(round)
TK_MATHS(rint) TK_MATHS(nearbyint) TK_MATHS(lround) TK_MATHS(lrint) TK_MATHS(exp) TK_MATHS(exp2) TK_MATHS(expm1)
TK_MATHS(log) TK_MATHS(log2) TK_MATHS(log10) TK_MATHS(log1p) TK_MATHS(sin) TK_MATHS(cos) TK_MATHS(tan) TK_MATHS(asin)
TK_MATHS(acos) TK_MATHS(atan) TK_MATHS(sinh) TK_MATHS(cosh) TK_MATHS(tanh) TK_MATHS(asinh) TK_MATHS(acosh)
TK_MATHS(atanh) TK_MATHS(erf) TK_MATHS(erfc) TK_MATHS(lgamma) TK_MATHS(tgamma) TK_MATHS(pow) TK_MATHS(fmod)
TK_MATHS(remainder) TK_MATHS(fmin) TK_MATHS(fmax) TK_MATHS(fdim) TK_MATHS(atan2) TK_MATHS(hypot) TK_MATHS(copysign)
TK_MATHS(nextafter) TK_MATHS(fma) TK_MATHS(ldexp) TK_MATHS(frexp) TK_MATHS(modf)
#undef TK_MATHS
using ::abs; using ::signbit; using ::isfinite; using ::memcpy; using ::memset; using ::printf;

}  // namespace tk_std

namespace std {
using namespace tk_std;
// hipRTC has these two for its bf16 alone, which would hide ours.
using ::isnan;
using ::isinf;

// In `std` itself, so that a source can specialise it.
template <class T> struct numeric_limits {
  static constexpr bool is_specialized = tk_std::is_arithmetic_v<T>, is_integer = tk_std::is_integral_v<T>;
  static constexpr bool is_signed = tk_std::is_signed_v<T>, has_infinity = !is_integer, has_quiet_NaN = !is_integer;
  static_assert(is_specialized, "std::numeric_limits is known here for the built-in types alone");
  static constexpr int digits = is_integer ? 8 * sizeof(T) - is_signed : sizeof(T) == 4 ? 24 : 53;
  static constexpr T max() { return pick(~0ull >> (64 - digits), 3.40282346638528859812e+38f, 1.7976931348623157e+308); }
  static constexpr T min() { return pick(is_signed ? ~0ull << digits % 64 : 0, 1.17549435082228750797e-38f, 2.2250738585072014e-308); }
  static constexpr T lowest() { return is_integer ? min() : T(0) - max(); }
  static constexpr T epsilon() { return pick(0, 1.1920928955078125e-7f, 2.220446049250313e-16); }
  static constexpr T infinity() { return pick(0, __builtin_bit_cast(float, 0x7f800000), __builtin_bit_cast(double, 0x7ffull << 52)); }
  static constexpr T quiet_NaN() { return pick(0, __builtin_bit_cast(float, 0x7fc00000), __builtin_bit_cast(double, 0xfffull << 51)); }

 private:
  static constexpr T pick(unsigned long long whole, float narrow, double wide) {
    if constexpr (is_integer) return T(whole);
    else if constexpr (sizeof(T) == 4) return narrow;
    else return wide;
  }
};
}  // namespace std
