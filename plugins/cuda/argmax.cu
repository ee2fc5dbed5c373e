// argmax on CUDA. A long axis is cut into segments that run anywhere on the GPU. Their winners meet by atomicMax in the
// output itself, so there is no workspace, and no block waits for another.
#include "launch.cuh"

namespace sparsify {
namespace {

constexpr int kLoadsInFlight = 4;
constexpr int64_t kWarpsToFill = 16384;  // two waves of the largest GPUs
constexpr int64_t kShortRow = 64;        // up to here, a thread for each row beats a warp
constexpr int64_t kShortestColumnSegment = 32;

// A key above an index, so that the larger number is the better candidate. Zero is below them all.
using Ranked = unsigned long long;

__device__ __forceinline__ Ranked ranked(int32_t key, uint32_t index, Order order) {
  return Ranked(uint32_t(key) ^ 0x80000000u) << 32 | (order.last_of_ties ? index : ~index);
}

__device__ __forceinline__ int64_t index_of(Ranked winner, Order order) {
  return order.last_of_ties ? uint32_t(winner) : ~uint32_t(winner);
}

struct Axis {
  int64_t length, span, segments;

  Axis(int64_t length_, int64_t wanted_segments, int64_t unit)
      : length(length_),
        span(ceil_div(ceil_div(length, wanted_segments), unit) * unit),
        segments(ceil_div(length, span)) {}

  __device__ __forceinline__ void submit(Ranked winner, Order order, int64_t* place) const {
    if (segments == 1) {
      *place = index_of(winner, order);
    } else {
      atomicMax(reinterpret_cast<Ranked*>(place), winner);
    }
  }
};

template <typename Word>
__device__ __forceinline__ int32_t best_key_of(const Pack<uint32_t> (&packs)[kLoadsInFlight], Order order) {
  int32_t signed_max = INT32_MIN;
  uint32_t unsigned_max = 0, unsigned_min = UINT32_MAX;
#pragma unroll
  for (const Pack<uint32_t>& pack : packs) {
#pragma unroll
    for (const uint32_t word : pack.words) {
      // Under the upper of two 16-bit floats, the lower only breaks ties, and is masked off at the end.
#pragma unroll
      for (int shift = 0; shift < 32; shift += 8 * sizeof(Word)) {
        signed_max = greater(signed_max, int32_t(word << shift));
        unsigned_max = greater(unsigned_max, word << shift);
        unsigned_min = lesser(unsigned_min, word << shift);
      }
    }
  }
  const uint32_t own = raised(Word(-1));
  return order.best_key(signed_max & own, unsigned_max & own, unsigned_min & own);
}

// A warp for each segment of each row.
template <typename Word>
__global__ void __launch_bounds__(kBlock)
    argmax_rows(const Word* __restrict__ x, int64_t rows, Axis axis, Order order, int64_t* out) {
  constexpr int kSize = Pack<Word>::kSize;
  const int64_t row = warp_in_grid() / axis.segments, first = warp_in_grid() % axis.segments * axis.span;
  if (row >= rows) return;
  const int lane = lane_in_warp();
  const Word* start = x + row * axis.length + first;
  const int count = int(lesser(axis.span, axis.length - first));
  const int head = lesser(count, (kSize - elements_past_alignment(start)) % kSize);
  const int packs = (count - head) / kSize, tail = head + packs * kSize;

  // The pass keeps only which round won. Past the end, a lane reads the last pack again, which changes no extreme.
  const Pack<uint32_t>* body = reinterpret_cast<const Pack<uint32_t>*>(start + head);
  int32_t best = Order::kBelowAll;
  int best_round = 0;
  for (int round = lane; round < packs; round += kLoadsInFlight * kWarp) {
    Pack<uint32_t> loaded[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) loaded[i] = body[lesser(round + i * kWarp, packs - 1)];
    const int32_t key = best_key_of<Word>(loaded, order);
    if (order.displaces(key, best)) best = key, best_round = round;
  }

  Ranked winner = 0;
  const auto consider = [&](Word word, int place) {
    winner = greater(winner, ranked(order.key(raised(word)), uint32_t(first + place), order));
  };
  if (best == __reduce_max_sync(kAllLanes, best) && lane < packs) {
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int place = head + lesser(best_round + i * kWarp, packs - 1) * kSize;
      const Pack<Word> pack = *reinterpret_cast<const Pack<Word>*>(start + place);
#pragma unroll
      for (int j = 0; j < kSize; ++j) consider(pack.words[j], place + j);
    }
  }
  if (lane < head) consider(start[lane], lane);
  if (tail + lane < count) consider(start[tail + lane], tail + lane);
  for (int gap = kWarp / 2; gap; gap /= 2) winner = greater(winner, __shfl_xor_sync(kAllLanes, winner, gap));
  if (lane == 0) axis.submit(winner, order, out + row);
}

// A thread for each segment of kWidth neighbouring columns, so that a warp reads whole lines of memory.
template <typename Word, int kWidth>
__global__ void __launch_bounds__(kBlock)
    argmax_columns(const Word* __restrict__ x, int64_t outer, int64_t inner, Axis axis, Order order, int64_t* out) {
  const int64_t across = inner / kWidth, column = thread_in_grid() % across * kWidth, rest = thread_in_grid() / across;
  const int64_t row = rest / axis.segments, first = rest % axis.segments * axis.span;
  if (row >= outer) return;
  const int count = int(lesser(axis.span, axis.length - first));
  const Word* start = x + (row * axis.length + first) * inner + column;
  int32_t best[kWidth];
  int places[kWidth];
#pragma unroll
  for (int j = 0; j < kWidth; ++j) best[j] = Order::kBelowAll, places[j] = 0;
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    const Pack<Word, kWidth> pack = *reinterpret_cast<const Pack<Word, kWidth>*>(start + i * inner);
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      const int32_t key = order.key(raised(pack.words[j]));
      if (order.displaces(key, best[j])) best[j] = key, places[j] = i;
    }
  }
#pragma unroll
  for (int j = 0; j < kWidth; ++j) {
    axis.submit(ranked(best[j], uint32_t(first + places[j]), order), order, out + row * inner + column + j);
  }
}

__global__ void __launch_bounds__(kBlock) argmax_unrank(int64_t* out, int64_t count, Order order) {
  if (const int64_t i = thread_in_grid(); i < count) out[i] = index_of(Ranked(out[i]), order);
}

template <typename Word>
const char* argmax(const Word* x, int64_t outer, int64_t length, int64_t inner, Order order, int64_t* out,
                   SparsifyQueue queue) {
  constexpr int kSize = Pack<Word>::kSize;
  const bool by_rows = inner == 1 && length > kShortRow;
  const bool is_packed = inner % kSize == 0 && elements_past_alignment(x) == 0;
  const int64_t threads = by_rows ? outer * kWarp : outer * inner / (is_packed ? kSize : 1);
  // At least length / 2^30 segments, so that a place within one fits an int.
  const int64_t wanted = greater(kWarpsToFill * kWarp / threads, (length >> 30) + 1);
  const int64_t unit = by_rows ? kLoadsInFlight * kWarp * kSize : length > kShortRow ? kShortestColumnSegment : length;
  const Axis axis(length, wanted, unit);

  const char* error = axis.segments > 1 ? clear(out, outer * inner * sizeof(int64_t), queue) : nullptr;
  if (error) return error;
  const auto columns = is_packed ? argmax_columns<Word, kSize> : argmax_columns<Word, 1>;
  error = by_rows ? launch(argmax_rows<Word>, threads * axis.segments, queue, x, outer, axis, order, out)
                  : launch(columns, threads * axis.segments, queue, x, outer, inner, axis, order, out);
  return error || axis.segments == 1 ? error : launch(argmax_unrank, outer * inner, queue, out, outer * inner, order);
}

}  // namespace
}  // namespace sparsify

const char* sparsify_argmax(const void* x, SparsifyType type, int64_t outer, int64_t length, int64_t inner,
                            int32_t minimum, int32_t last_of_ties, int64_t* indices, SparsifyQueue queue) {
  using namespace sparsify;
  if (!is_known(type)) return kUnknownType;
  if (outer == 0 || inner == 0) return nullptr;
  if (length < 1) return "the axis is empty";
  if (length > UINT32_MAX) return "on CUDA, the axis must be shorter than 2^32";
  const Order order(type, minimum, last_of_ties);
  if (type == kSparsifyFp32)
    return argmax(static_cast<const uint32_t*>(x), outer, length, inner, order, indices, queue);
  return argmax(static_cast<const uint16_t*>(x), outer, length, inner, order, indices, queue);
}
