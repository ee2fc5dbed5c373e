// CSR times dense on a CPU. A tile of each output row stays in registers while the row's entries go by.
#include <atomic>

#include "../common/floats.h"
#include "parallel.h"

namespace sparsify {
namespace {

#if defined(__AVX512F__)
constexpr int kWidestTile = 128;
#elif defined(__AVX2__)
constexpr int kWidestTile = 64;
#else
constexpr int kWidestTile = 32;
#endif

template <typename Type>
struct Row {
  using Word = typename Type::Word;
  const int64_t* columns;
  const Word* values;
  int64_t entries;

  // Covers the outputs from `first` on with tiles of kTile, and the rest with narrower ones.
  template <int kTile>
  SPARSIFY_INLINE void multiply(const Word* dense, int64_t outputs, int64_t first, Word* out) const {
    for (; first + kTile <= outputs; first += kTile) {
      float sums[kTile];
#pragma omp simd
      for (int i = 0; i < kTile; ++i) sums[i] = 0;
      for (int64_t entry = 0; entry < entries; ++entry) {
        const float value = Type::widen(values[entry]);
        const Word* source = dense + columns[entry] * outputs + first;
#pragma omp simd
        for (int i = 0; i < kTile; ++i) sums[i] += value * Type::widen(source[i]);
      }
#pragma omp simd
      for (int i = 0; i < kTile; ++i) out[first + i] = Type::narrow(sums[i]);
    }
    if constexpr (kTile > 1) {
      if (first < outputs) multiply<kTile / 2>(dense, outputs, first, out);
    }
  }

  SPARSIFY_INLINE Word dot(const Word* vector) const {
    float sums[4] = {};  // apart, so that one addition need not wait for the last
    int64_t entry = 0;
    for (; entry + 4 <= entries; entry += 4) {
      for (int i = 0; i < 4; ++i) sums[i] += Type::widen(values[entry + i]) * Type::widen(vector[columns[entry + i]]);
    }
    for (; entry < entries; ++entry) sums[0] += Type::widen(values[entry]) * Type::widen(vector[columns[entry]]);
    return Type::narrow((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
};

bool is_in_range(SparsifyCsr a, int64_t begin, int64_t end) {
  uint64_t wrong = a.row_starts[begin] < 0 || a.row_starts[end] > a.entries;
  for (int64_t row = begin; row < end; ++row) wrong |= a.row_starts[row] > a.row_starts[row + 1];
  if (wrong) return false;
  for (int64_t entry = a.row_starts[begin], stop = a.row_starts[end]; entry < stop; ++entry) {
    wrong |= uint64_t(a.columns[entry]) >= uint64_t(a.width);
  }
  return !wrong;
}

template <typename Type>
const char* spmm(SparsifyCsr a, const void* dense_words, int64_t outputs, void* out_words, int threads) {
  using Word = typename Type::Word;
  constexpr int64_t kRowsPerCheck = 16;  // few enough that their indices are still cached when they are used
  const Word *dense = static_cast<const Word*>(dense_words), *values = static_cast<const Word*>(a.values);
  Word* out = static_cast<Word*>(out_words);
  std::atomic<bool> is_sound{true};
  parallel_runs(a.rows, threads, [=, &is_sound](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      if ((index - begin) % kRowsPerCheck == 0 && !is_in_range(a, index, lesser(index + kRowsPerCheck, end))) {
        is_sound = false;
        return;
      }
      const int64_t start = a.row_starts[index];
      const Row<Type> row{a.columns + start, values + start, a.row_starts[index + 1] - start};
      if (outputs == 1) {
        out[index] = row.dot(dense);
      } else {
        row.template multiply<kWidestTile>(dense, outputs, 0, out + index * outputs);
      }
    }
  });
  return is_sound ? nullptr : "the CSR matrix has an index out of range, or rows out of order";
}

}  // namespace
}  // namespace sparsify

const char* sparsify_spmm(SparsifyCsr a, const void* dense, SparsifyType type, int64_t outputs, void* out,
                          SparsifyQueue queue) {
  using namespace sparsify;
  const int threads = useful_threads(queue, (a.entries + a.rows) * greater<int64_t>(outputs, 4));
  switch (type) {
    case kSparsifyFp32: return spmm<Fp32>(a, dense, outputs, out, threads);
    case kSparsifyFp16: return spmm<Fp16>(a, dense, outputs, out, threads);
    case kSparsifyBf16: return spmm<Bf16>(a, dense, outputs, out, threads);
  }
  return kUnknownType;
}
