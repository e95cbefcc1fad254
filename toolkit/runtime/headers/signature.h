// Lets the compiler report the types of a kernel's parameters. ctype.py reads what `describe` writes.
namespace tk_signature {

// NumPy's kind letter, with 'E' for bf16 and 'V' for any type that is no number.
template <class T> struct number { static constexpr int kind = __is_enum(T) ? 'i' : 'V'; };
#define TK_KIND(T, letter) template <> struct number<T> { static constexpr int kind = letter; };
TK_KIND(bool, 'b') TK_KIND(char, 'i') TK_KIND(float, 'f') TK_KIND(double, 'f')
TK_KIND(signed char, 'i') TK_KIND(short, 'i') TK_KIND(int, 'i') TK_KIND(long, 'i') TK_KIND(long long, 'i')
TK_KIND(unsigned char, 'u') TK_KIND(unsigned short, 'u') TK_KIND(unsigned, 'u') TK_KIND(unsigned long, 'u')
TK_KIND(unsigned long long, 'u')
#undef TK_KIND

// C++ cannot list a struct's fields unless told how many there are. A guide is a class, written for each dict among
// the arguments, whose `fields` does that; `unguided` is for every other argument.
struct unguided {};

// How many of x, y, z and w a type has.
template <int N> struct rank : rank<N - 1> {};
template <> struct rank<0> {};
template <class T> constexpr auto axes(T* v, rank<4>) -> decltype(void(v->x), void(v->y), void(v->z), void(v->w), 0) { return 4; }
template <class T> constexpr auto axes(T* v, rank<3>) -> decltype(void(v->x), void(v->y), void(v->z), 0) { return 3; }
template <class T> constexpr auto axes(T* v, rank<2>) -> decltype(void(v->x), void(v->y), 0) { return 2; }
template <class T> constexpr auto axes(T* v, rank<1>) -> decltype(void(v->x), 0) { return 1; }
template <class T> constexpr int axes(T*, rank<0>) { return 0; }

template <class A, class B> constexpr bool same = false;
template <class T> constexpr bool same<T, T> = true;

// Every type starts with these four words, and then has its item's type, its fields, or nothing.
__device__ inline void head(long long*& out, int kind, bool is_const, long long bytes, long long count) {
  *out++ = kind, *out++ = is_const, *out++ = bytes, *out++ = count;
}

// A type that is void, a function or incomplete: bytes of any kind.
template <class T, class Guide, class = void> struct type {
  static __device__ void write(long long*& out, bool is_const) { head(out, 'x', is_const, 1, 0); }
};
template <class T, class Guide> struct written {
  static __device__ void write(long long*& out, bool is_const = false) { type<T, Guide>::write(out, is_const); }
};
template <class T, class Guide> struct written<const T, Guide> {
  static __device__ void write(long long*& out, bool = false) { written<T, Guide>::write(out, true); }
};
template <class T, class Guide> struct written<volatile T, Guide> : written<T, Guide> {};
template <class T, class Guide> struct written<const volatile T, Guide> : written<const T, Guide> {};
template <class T, class Guide> struct written<T* __restrict__, Guide> : written<T*, Guide> {};
template <class T, class Guide> struct written<T*, Guide> {
  static __device__ void write(long long*& out, bool is_const = false) {
    head(out, 'P', is_const, sizeof(T*), 0);
    written<T, Guide>::write(out);
  }
};
template <class T, class Guide> struct repeated;
template <class T, class Guide> struct type<T, Guide, decltype(void(sizeof(T)))> : repeated<T, Guide> {};
template <class T, size_t N, class Guide> struct repeated<T[N], Guide> {
  static __device__ void write(long long*& out, bool is_const) {
    head(out, 'A', is_const, sizeof(T) * N, N);
    written<T, Guide>::write(out, is_const);
  }
};

template <class T, class Guide> struct repeated {
  static __device__ void write(long long*& out, bool is_const) {
    constexpr int count = axes((T*)nullptr, rank<4>());
    if constexpr (number<T>::kind != 'V') {
      head(out, number<T>::kind, is_const, sizeof(T), 0);
    } else if constexpr (!same<Guide, unguided>) {
      head(out, 'S', is_const, sizeof(T), Guide::count);
      Guide::fields(out, *(T*)out);  // which only takes addresses
    } else if constexpr (count > 0) {
      // A vector type such as float4, or else a struct that is known by its first member.
      typedef decltype(((T*)nullptr)->x) Item;
      head(out, same<T, dim3> ? 'd' : is_vector<Item, count>() ? 'v' : 'X', is_const, sizeof(T), count);
      written<Item, unguided>::write(out, is_const);
    } else {
      head(out, 'V', is_const, sizeof(T), 0);
    }
  }

  template <class Item, int Count> static constexpr bool is_vector() {
    bool alike = sizeof(T) == Count * sizeof(Item);
    if constexpr (Count > 1) alike = alike && same<Item, decltype(((T*)nullptr)->y)>;
    if constexpr (Count > 2) alike = alike && same<Item, decltype(((T*)nullptr)->z)>;
    if constexpr (Count > 3) alike = alike && same<Item, decltype(((T*)nullptr)->w)>;
    return alike;
  }
};

template <class T, class Member> __device__ auto member_named(T& whole, Member member, int) -> decltype(member(whole), (const char*)0) {
  return (const char*)member(whole);
}
template <class T, class Member> __device__ const char* member_named(T&, Member, long) { return nullptr; }

// One field: where it is, where the member with the name that the user gave it is (or -1), and its type.
template <class Field, class Guide, class T, class Member>
__device__ void field(long long*& out, T& whole, const char* place, Member member) {
  const char* const named = member_named(whole, member, 0);
  const long long offset = place - (const char*)&whole, named_offset = named ? named - (const char*)&whole : -1;
  *out++ = offset, *out++ = named_offset;
  written<Field, Guide>::write(out);
}

template <class... Guides> struct kernel {
  template <class... A> static __device__ void describe(long long*& out, void (*)(A...)) {
    *out++ = sizeof...(A);
    if constexpr (sizeof...(A) == sizeof...(Guides)) (written<A, Guides>::write(out), ...);
    else (written<A, unguided>::write(out), ...);
  }
};

}  // namespace tk_signature
