// Lets the compiler report a kernel's parameters. kernel.py reads what `describe` writes.
namespace tk_signature {

// NumPy's kind letter; 'V' is any other type, and 'x' is untyped bytes.
template <class T> struct number { static constexpr int kind = __is_enum(T) ? 'i' : 'V'; };
#define TK_KIND(T, letter) template <> struct number<T> { static constexpr int kind = letter; };
TK_KIND(bool, 'b') TK_KIND(char, 'i') TK_KIND(float, 'f') TK_KIND(double, 'f')
TK_KIND(signed char, 'i') TK_KIND(short, 'i') TK_KIND(int, 'i') TK_KIND(long, 'i') TK_KIND(long long, 'i')
TK_KIND(unsigned char, 'u') TK_KIND(unsigned short, 'u') TK_KIND(unsigned, 'u') TK_KIND(unsigned long, 'u')
TK_KIND(unsigned long long, 'u')
#undef TK_KIND

// A vector type such as float4 goes by its first member.
template <class T, class = void> struct item {
  static constexpr int kind = number<T>::kind, bytes = sizeof(T), item_bytes = sizeof(T);
};
template <class T> struct item<T, decltype(void(sizeof(((T*)0)->x)))> {
  typedef decltype(((T*)0)->x) member;
  static constexpr int kind = number<member>::kind, bytes = sizeof(T), item_bytes = sizeof(member);
};
template <> struct item<void> { static constexpr int kind = 'x', bytes = 1, item_bytes = 1; };

template <class T> struct plain : item<T> { static constexpr int access = 'w'; };
template <class T> struct plain<volatile T> : plain<T> {};
template <class T> struct plain<const T> : item<T> { static constexpr int access = 'r'; };
template <class T> struct plain<const volatile T> : plain<const T> {};

template <class T> struct parameter : item<T> { static constexpr int access = 'v'; };
template <class T> struct parameter<T*> : plain<T> {};
template <class T> struct parameter<T* __restrict__> : plain<T> {};

template <class P> __device__ void write(int*& out) {
  *out++ = P::access;
  *out++ = P::kind;
  *out++ = P::bytes;
  *out++ = P::item_bytes;
}

template <class... A> __device__ void describe(int*& out, void (*)(A...)) {
  *out++ = sizeof...(A);
  (write<parameter<A>>(out), ...);
}

}  // namespace tk_signature
