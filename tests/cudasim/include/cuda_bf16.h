// Bfloat16: storage, and conversions that round to the nearest even.
#pragma once

struct __nv_bfloat16 {
  __nv_bfloat16() = default;
  __nv_bfloat16(float x) {
    const unsigned wide = cudasim::bits<unsigned>(x);
    raw = x != x ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return cudasim::bits<float>(unsigned(raw) << 16); }

  unsigned short raw;
};

inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 x) { return x.raw; }
inline __nv_bfloat16 __ushort_as_bfloat16(unsigned short x) { return cudasim::bits<__nv_bfloat16>(x); }
inline bool __hisnan(__nv_bfloat16 x) { return (x.raw & 0x7fff) > 0x7f80; }
inline int __hisinf(__nv_bfloat16 x) { return (x.raw & 0x7fff) != 0x7f80 ? 0 : x.raw >> 15 ? -1 : 1; }
