// sparse_relu on a CPU. The first call reads x once, and leaves a bit for each element. The second reads only the bits
// and the survivors.
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "parallel.h"

namespace sparsify {
namespace {

constexpr int64_t kMostParts = 256;
constexpr int64_t kSmallestPart = 512;  // words of bits
constexpr int kBatch = 256;             // survivors that are fetched ahead of their use

// The workspace: the total, then where each part's entries start, then the bits. It does not depend on the threads.
struct Parts {
  int64_t words, count, size;

  explicit Parts(int64_t elements)
      : words(ceil_div(elements, 64)),
        count(lesser(kMostParts, words / kSmallestPart + 1)),
        size(ceil_div(words, count)) {}
  int64_t first_word(int64_t part) const { return lesser(part * size, words); }
  int64_t header() const { return 1 + count; }
};

template <typename Word>
uint64_t survivors(const Word* x, int count, uint32_t infinity) {
  uint64_t bits = 0;
  for (int i = 0; i < count; ++i) bits |= uint64_t(survives_relu(raised(x[i]), infinity)) << i;
  return bits;
}

// Read as signed integers, the negative numbers lie at or below -infinity, and the negative NaNs above it. So what
// survives is above -infinity, and not zero.
#if defined(__AVX512BW__)
inline uint64_t survivors_of_64(const uint32_t* x, uint32_t infinity) {
  const __m512i floor = _mm512_set1_epi32(infinity | 0x80000000u);
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 16) {
    const __m512i v = _mm512_loadu_si512(x + i);
    bits |= uint64_t(_mm512_mask_test_epi32_mask(_mm512_cmpgt_epi32_mask(v, floor), v, v)) << i;
  }
  return bits;
}

inline uint64_t survivors_of_64(const uint16_t* x, uint32_t infinity) {
  const __m512i floor = _mm512_set1_epi16(infinity >> 16 | 0x8000);
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 32) {
    const __m512i v = _mm512_loadu_si512(x + i);
    bits |= uint64_t(_mm512_mask_test_epi16_mask(_mm512_cmpgt_epi16_mask(v, floor), v, v)) << i;
  }
  return bits;
}
#elif defined(__AVX2__)
inline uint64_t survivors_of_64(const uint32_t* x, uint32_t infinity) {
  const __m256i floor = _mm256_set1_epi32(infinity | 0x80000000u), zero = _mm256_setzero_si256();
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 8) {
    const __m256i v = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(x + i));
    const __m256i kept = _mm256_andnot_si256(_mm256_cmpeq_epi32(v, zero), _mm256_cmpgt_epi32(v, floor));
    bits |= uint64_t(_mm256_movemask_ps(_mm256_castsi256_ps(kept))) << i;
  }
  return bits;
}

inline uint64_t survivors_of_64(const uint16_t* x, uint32_t infinity) {
  const __m256i floor = _mm256_set1_epi16(infinity >> 16 | 0x8000), zero = _mm256_setzero_si256();
  const auto kept = [&](int i) {
    const __m256i v = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(x + i));
    return _mm256_andnot_si256(_mm256_cmpeq_epi16(v, zero), _mm256_cmpgt_epi16(v, floor));
  };
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 32) {
    // The pack interleaves the halves of its two operands, and the permutation puts them back.
    const __m256i bytes = _mm256_permute4x64_epi64(_mm256_packs_epi16(kept(i), kept(i + 16)), 0xD8);
    bits |= uint64_t(uint32_t(_mm256_movemask_epi8(bytes))) << i;
  }
  return bits;
}
#else
template <typename Word>
uint64_t survivors_of_64(const Word* x, uint32_t infinity) {
  uint8_t kept[64];
  for (int i = 0; i < 64; ++i) kept[i] = survives_relu(raised(x[i]), infinity);
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 8) {
    uint64_t eight;
    __builtin_memcpy(&eight, kept + i, 8);
    bits |= (eight * 0x0102040810204080u >> 56) << i;  // gathers the low bit of each byte
  }
  return bits;
}
#endif

template <typename Word>
void count(const Word* x, int64_t elements, uint32_t infinity, int64_t* workspace, int threads) {
  const Parts parts(elements);
  int64_t* starts = workspace + 1;
  uint64_t* bits = reinterpret_cast<uint64_t*>(workspace + parts.header());
  parallel_runs(parts.count, threads, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      int64_t total = 0;
      for (int64_t word = parts.first_word(part), stop = parts.first_word(part + 1); word < stop; ++word) {
        const int64_t left = elements - 64 * word;
        const Word* at = x + 64 * word;
        for (size_t i = 0; left >= 64 && i < 64; i += 64 / sizeof(Word)) prefetch_ahead(at + i);
        total += __builtin_popcountll(bits[word] =
                                          left >= 64 ? survivors_of_64(at, infinity) : survivors(at, left, infinity));
      }
      starts[part] = total;
    }
  });
  workspace[0] = 0;
  for (int64_t part = 0; part < parts.count; ++part) {
    const int64_t size = starts[part];
    starts[part] = workspace[0];
    workspace[0] += size;
  }
}

// A part writes the start of each row that begins inside it.
template <typename Word>
void fill_part(const Word* x, int64_t columns, const uint64_t* bits, int64_t word, int64_t stop, int64_t elements,
               int64_t entry, SparsifyEntries out) {
  int64_t next_row = ceil_div(lesser(64 * word, elements), columns);
  const auto start_rows_up_to = [&](int64_t place) {
    for (; next_row * columns <= place; ++next_row) {
      if (out.row_starts) out.row_starts[next_row] = lesser(entry, out.capacity);
    }
  };
  int64_t places[kBatch + 64];
  while (word < stop) {
    // Each survivor is a cache miss. Asking for a batch of them first lets the misses overlap.
    int found = 0;
    for (; word < stop && found < kBatch; ++word) {
      for (uint64_t left = bits[word]; left; left &= left - 1) {
        __builtin_prefetch(x + (places[found++] = 64 * word + __builtin_ctzll(left)));
      }
    }
    for (int i = 0; i < found; ++i, ++entry) {
      start_rows_up_to(places[i]);
      if (entry >= out.capacity) continue;
      if (out.rows) out.rows[entry] = next_row - 1;
      out.columns[entry] = places[i] - (next_row - 1) * columns;
      static_cast<Word*>(out.values)[entry] = x[places[i]];
    }
  }
  start_rows_up_to(lesser(64 * stop, elements) - 1);
}

template <typename Word>
void fill(const Word* x, int64_t rows, int64_t columns, const int64_t* workspace, SparsifyEntries out, int threads) {
  const Parts parts(rows * columns);
  const uint64_t* bits = reinterpret_cast<const uint64_t*>(workspace + parts.header());
  parallel_runs(parts.words ? parts.count : 0, threads, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t first = parts.first_word(part), stop = parts.first_word(part + 1);
      fill_part(x, columns, bits, first, stop, rows * columns, workspace[1 + part], out);
    }
  });
  const int64_t total = workspace[0];
  for (int64_t row = columns ? rows : 0; out.row_starts && row <= rows; ++row) {
    out.row_starts[row] = lesser(total, out.capacity);
  }
  if (out.count) *out.count = int32_t(lesser<int64_t>(total, INT32_MAX));
  if (out.overflow) *out.overflow = total > out.capacity;
}

}  // namespace
}  // namespace sparsify

using namespace sparsify;

int64_t sparsify_sparse_relu_workspace_bytes(SparsifyType, int64_t elements) {
  const Parts parts(elements);
  return 8 * (parts.header() + parts.words);
}

const char* sparsify_sparse_relu_count(const void* x, SparsifyType type, int64_t elements, void* workspace,
                                       SparsifyQueue queue) {
  if (!is_known(type)) return kUnknownType;
  const auto run = [&](auto* words) {
    count(words, elements, raised_infinity(type), static_cast<int64_t*>(workspace), useful_threads(queue, elements));
  };
  type == kSparsifyFp32 ? run(static_cast<const uint32_t*>(x)) : run(static_cast<const uint16_t*>(x));
  return nullptr;
}

const char* sparsify_sparse_relu_fill(const void* x, SparsifyType type, int64_t rows, int64_t columns,
                                      const void* workspace, SparsifyEntries out, SparsifyQueue queue) {
  if (!is_known(type)) return kUnknownType;
  const auto run = [&](auto* words) {
    fill(words, rows, columns, static_cast<const int64_t*>(workspace), out, useful_threads(queue, rows * columns));
  };
  type == kSparsifyFp32 ? run(static_cast<const uint32_t*>(x)) : run(static_cast<const uint16_t*>(x));
  return nullptr;
}
