// Compares floats by their bits, so that one integer code path serves fp32, fp16 and bf16 on every processor.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "sparsify.h"

#ifdef __CUDACC__
#define SPARSIFY_INLINE __host__ __device__ __forceinline__
#else
#define SPARSIFY_INLINE inline __attribute__((always_inline))
#endif

namespace sparsify {

constexpr const char* kUnknownType = "the element type is not fp32, fp16 or bf16";

template <typename T>
SPARSIFY_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
SPARSIFY_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}
SPARSIFY_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline bool is_known(SparsifyType type) { return type >= kSparsifyFp32 && type <= kSparsifyBf16; }
inline int element_bytes(SparsifyType type) { return type == kSparsifyFp32 ? 4 : 2; }

// "Raised" bits have the sign in bit 31: a 16-bit float is shifted up.
template <typename Word>
SPARSIFY_INLINE uint32_t raised(Word word) {
  return uint32_t(word) << (32 - 8 * sizeof(Word));
}
inline uint32_t raised_infinity(SparsifyType type) { return type == kSparsifyFp16 ? 0x7C000000u : 0x7F800000u; }

// Whether relu leaves something other than zero: a positive number, or NaN.
SPARSIFY_INLINE bool survives_relu(uint32_t bits, uint32_t infinity) {
  return (int32_t(bits) > 0) | (bits > (infinity | 0x80000000u));
}

// torch's order: the largest key wins.
struct Order {
  uint32_t infinity;
  uint32_t flip;  // the sign bit, for argmin
  bool last_of_ties;

  Order(SparsifyType type, bool minimum, bool last)
      : infinity(raised_infinity(type)), flip(minimum ? 0x80000000u : 0), last_of_ties(last) {}

  static constexpr int32_t kBelowAll = INT32_MIN;

  SPARSIFY_INLINE int32_t key(uint32_t bits) const {
    const int32_t magnitude = bits & 0x7FFFFFFF;
    const int32_t number = int32_t(bits ^ flip) < 0 ? -magnitude : magnitude;
    return magnitude > int32_t(infinity) ? INT32_MAX : number;
  }

  // The largest float, the smallest and any NaN are all among three integer extremes of the bits. Finding those takes
  // three instructions for each element, and working out its key takes six.
  SPARSIFY_INLINE int32_t best_key(uint32_t signed_max, uint32_t unsigned_max, uint32_t unsigned_min) const {
    return greater(key(signed_max), greater(key(unsigned_max), key(unsigned_min)));
  }

  // For a candidate that comes after the best so far.
  SPARSIFY_INLINE bool displaces(int32_t candidate, int32_t best) const { return candidate - !last_of_ties >= best; }
};

}  // namespace sparsify
