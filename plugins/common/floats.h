// Converts each element type to fp32 and back, rounding to nearest even. The host's forms have no branches that a
// compiler cannot vectorise.
#pragma once

#include <string.h>

#include "bits.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace sparsify {

template <typename To, typename From>
SPARSIFY_INLINE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Fp32 {
  using Word = uint32_t;
  static SPARSIFY_INLINE float widen(Word word) { return same_bits<float>(word); }
  static SPARSIFY_INLINE Word narrow(float value) { return same_bits<Word>(value); }
};

struct Bf16 {
  using Word = uint16_t;
  static SPARSIFY_INLINE float widen(Word word) { return same_bits<float>(raised(word)); }
  static SPARSIFY_INLINE Word narrow(float value) {
    const uint32_t bits = same_bits<uint32_t>(value);
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
};

struct Fp16 {
  using Word = uint16_t;
#ifdef __CUDA_ARCH__
  static SPARSIFY_INLINE float widen(Word word) { return __half2float(__ushort_as_half(word)); }
  static SPARSIFY_INLINE Word narrow(float value) { return __half_as_ushort(__float2half_rn(value)); }
#else
  static constexpr uint32_t kBiasGap = uint32_t(127 - 15) << 23;

  static SPARSIFY_INLINE float widen(Word word) {
    const int32_t magnitude = word & 0x7FFF;
    const uint32_t normal = (uint32_t(magnitude) << 13) + (magnitude >= 0x7C00 ? 2 * kBiasGap : kBiasGap);
    const uint32_t subnormal = same_bits<uint32_t>(float(magnitude) * 0x1p-24f), is_small = -(magnitude < 0x400);
    return same_bits<float>((subnormal & is_small) | (normal & ~is_small) | (raised(word) & 0x80000000u));
  }

  static SPARSIFY_INLINE Word narrow(float value) {
    const uint32_t bits = same_bits<uint32_t>(value), magnitude = bits & 0x7FFFFFFF;
    const uint32_t normal = lesser((magnitude - kBiasGap + 0xFFF + (magnitude >> 13 & 1)) >> 13, 0x7C00u);
    // The last bit of 0.5 is worth 2^-24, as is that of a subnormal fp16, so the addition does the rounding.
    const uint32_t subnormal = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5f) - same_bits<uint32_t>(0.5f);
    const uint32_t is_small = -(magnitude < kBiasGap + (1u << 23)), nan = magnitude > 0x7F800000 ? 0x200 : 0;
    return (subnormal & is_small) | (normal & ~is_small) | nan | (bits >> 16 & 0x8000);
  }
#endif
};

}  // namespace sparsify
