// Shares work among OpenMP's threads, which are torch's own where it is loaded.
#pragma once

#include "../common/bits.h"

namespace sparsify {

// Below this many elements for each thread, waking it costs more than it saves.
constexpr int64_t kElementsPerThread = 1 << 15;

inline int useful_threads(SparsifyQueue queue, int64_t elements) {
  return int(greater<int64_t>(1, lesser<int64_t>(queue.threads, elements / kElementsPerThread)));
}

// Calls work(begin, end) on runs that cover [0, count). There are several for each thread, as their cost may differ.
template <typename Work>
void parallel_runs(int64_t count, int threads, const Work& work) {
  if (threads == 1) return work(0, count);
  const int64_t size = greater<int64_t>(1, ceil_div(count, 8 * threads));
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int64_t begin = 0; begin < count; begin += size) work(begin, lesser(begin + size, count));
}

}  // namespace sparsify
