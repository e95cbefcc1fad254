// HIP's vector types have arithmetic, element by element, and CUDA's do not. This adds it for a HIP source.
#ifndef __HIPCC_RTC__
namespace tk_dialect {
template <class V> struct vector {};
#define TK_VECTORS(name)                                                                                  \
  template <> struct vector<name##2> { typedef name##2 type; typedef decltype(name##2::x) item; };         \
  template <> struct vector<name##3> { typedef name##3 type; typedef decltype(name##3::x) item; };         \
  template <> struct vector<name##4> { typedef name##4 type; typedef decltype(name##4::x) item; };
TK_VECTORS(char) TK_VECTORS(uchar) TK_VECTORS(short) TK_VECTORS(ushort) TK_VECTORS(int) TK_VECTORS(uint)
TK_VECTORS(float) TK_VECTORS(double)
#undef TK_VECTORS
}  // namespace tk_dialect

#define TK_FOR_VECTORS template <class V, class T = typename tk_dialect::vector<V>::item> __device__ __forceinline__
#define TK_ITEM typename tk_dialect::vector<V>::item
#define TK_EACH for (unsigned i = 0; i < sizeof(V) / sizeof(T); i++)
#define TK_OPERATOR(op)                                                                          \
  TK_FOR_VECTORS V& operator op##=(V& a, V b) { TK_EACH (&a.x)[i] op##= (&b.x)[i]; return a; }   \
  TK_FOR_VECTORS V& operator op##=(V& a, TK_ITEM b) { TK_EACH (&a.x)[i] op##= b; return a; }     \
  TK_FOR_VECTORS V operator op(V a, V b) { return a op##= b; }                                   \
  TK_FOR_VECTORS V operator op(V a, TK_ITEM b) { return a op##= b; }                             \
  TK_FOR_VECTORS V operator op(TK_ITEM a, V b) { TK_EACH (&b.x)[i] = a op (&b.x)[i]; return b; }
TK_OPERATOR(+) TK_OPERATOR(-) TK_OPERATOR(*) TK_OPERATOR(/)
TK_FOR_VECTORS V operator-(V a) { TK_EACH (&a.x)[i] = -(&a.x)[i]; return a; }
#undef TK_OPERATOR
#undef TK_EACH
#undef TK_ITEM
#undef TK_FOR_VECTORS
#endif
