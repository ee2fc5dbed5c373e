// sparse_relu on CUDA. The first call reads x once, and leaves a bit for each 16-byte pack that holds a survivor. The
// second reads only those packs.
//
// A run is 32 packs, with one word of bits, and belongs to one thread. A tile is the runs of a block.
#include "launch.cuh"

namespace sparsify {
namespace {

constexpr int kLoadsInFlight = 8;
// Up to this many survivors in a warp's runs, each lane walks its own. Past it, they take a run together, so that
// their stores are neighbours.
constexpr int kFewSurvivors = 256;

struct Workspace {
  int64_t* total;
  int64_t* tile_starts;
  uint32_t* run_bits;
  uint16_t* run_starts;  // within the tile
  int64_t tiles;

  // Room for the pack that a misaligned start adds.
  static int64_t tiles_for(SparsifyType type, int64_t elements) {
    return elements ? ceil_div(ceil_div(elements * element_bytes(type), 16) + 1, kWarp * kBlock) : 0;
  }

  Workspace(const void* memory, SparsifyType type, int64_t elements) : tiles(tiles_for(type, elements)) {
    total = static_cast<int64_t*>(const_cast<void*>(memory));
    tile_starts = total + 1;
    run_bits = reinterpret_cast<uint32_t*>(tile_starts + tiles);
    run_starts = reinterpret_cast<uint16_t*>(run_bits + tiles * kBlock);
  }

  __device__ __forceinline__ int64_t start_of(int64_t run) const { return tile_starts[run / kBlock] + run_starts[run]; }
};

// x as packs that lie on 16-byte addresses. The first and the last may hang over its ends.
template <typename Word>
struct Source {
  static constexpr int kSize = Pack<Word>::kSize;
  const Word* x;
  int64_t elements;
  uint32_t infinity;
  int overhang;

  Source(const void* data, SparsifyType type, int64_t count)
      : x(static_cast<const Word*>(data)),
        elements(count),
        infinity(raised_infinity(type)),
        overhang(elements_past_alignment(x)) {}

  __device__ __forceinline__ int64_t first_of(int64_t pack) const { return pack * kSize - overhang; }
  __device__ __forceinline__ bool holds(int64_t pack, int count) const {
    return first_of(pack) >= 0 && first_of(pack + count) <= elements;
  }
  __device__ __forceinline__ Pack<Word> whole(int64_t pack) const {
    return *reinterpret_cast<const Pack<Word>*>(x + first_of(pack));
  }

  __device__ __forceinline__ Pack<Word> load(int64_t pack) const {
    if (holds(pack, 1)) return whole(pack);
    Pack<Word> part;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      const int64_t place = first_of(pack) + i;
      part.words[i] = place >= 0 && place < elements ? x[place] : 0;
    }
    return part;
  }

  __device__ __forceinline__ bool survives(Word word) const { return survives_relu(raised(word), infinity); }
  __device__ __forceinline__ int survivors(const Pack<Word>& pack, int before = kSize) const {
    int count = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) count += i < before && survives(pack.words[i]);
    return count;
  }
};

template <typename T>
__device__ __forceinline__ T warp_inclusive_sum(T value) {
#pragma unroll
  for (int gap = 1; gap < kWarp; gap *= 2) {
    const T earlier = __shfl_up_sync(kAllLanes, value, gap);
    if (lane_in_warp() >= gap) value += earlier;
  }
  return value;
}

// The sum over the block's earlier threads. Call it once in a kernel.
template <typename T>
__device__ __forceinline__ T block_exclusive_sum(T value) {
  __shared__ T warp_totals[kWarpsPerBlock];
  T sum = warp_inclusive_sum(value);
  if (lane_in_warp() == kWarp - 1) warp_totals[threadIdx.x / kWarp] = sum;
  __syncthreads();
  for (int warp = 0; warp < int(threadIdx.x) / kWarp; ++warp) sum += warp_totals[warp];
  return sum - value;
}

template <typename Word>
__global__ void __launch_bounds__(kBlock) sparse_relu_count(Source<Word> source, Workspace workspace) {
  const int lane = lane_in_warp();
  const int64_t first_pack = warp_in_grid() * kWarp * kWarp;
  uint32_t bits = 0;
  int count = 0;
  // The warp reads each of its runs together, and the run's own lane keeps the result.
  const auto note = [&](int run, const Pack<Word>& pack) {
    const int found = source.survivors(pack);
    const uint32_t run_bits = __ballot_sync(kAllLanes, found);
    const int run_count = __reduce_add_sync(kAllLanes, found);
    if (lane == run) bits = run_bits, count = run_count;
  };
  if (source.holds(first_pack, kWarp * kWarp)) {
    for (int run = 0; run < kWarp; run += kLoadsInFlight) {
      Pack<Word> loaded[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) loaded[i] = source.whole(first_pack + (run + i) * kWarp + lane);
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) note(run + i, loaded[i]);
    }
  } else {
    for (int run = 0; run < kWarp && source.first_of(first_pack + run * kWarp) < source.elements; ++run) {
      note(run, source.load(first_pack + run * kWarp + lane));
    }
  }
  const int start = block_exclusive_sum(count);
  workspace.run_bits[thread_in_grid()] = bits;
  workspace.run_starts[thread_in_grid()] = uint16_t(start);
  if (threadIdx.x == kBlock - 1) workspace.tile_starts[blockIdx.x] = start + count;
}

// One block turns the tiles' counts into their starts. A tile is 128 KiB of x, so there are few.
__global__ void __launch_bounds__(kBlock) sparse_relu_scan(Workspace workspace) {
  const int64_t share = ceil_div(workspace.tiles, kBlock);
  const int64_t begin = threadIdx.x * share, end = lesser(begin + share, workspace.tiles);
  long long own = 0;
  for (int64_t tile = begin; tile < end; ++tile) own += workspace.tile_starts[tile];
  long long start = block_exclusive_sum(own);
  for (int64_t tile = begin; tile < end; ++tile) {
    const int64_t count = workspace.tile_starts[tile];
    workspace.tile_starts[tile] = start;
    start += count;
  }
  if (threadIdx.x == kBlock - 1) *workspace.total = start;
}

// Returns the entry after the pack's last.
template <typename Word>
__device__ __forceinline__ int64_t write_pack(const Source<Word>& source, int64_t index, const Pack<Word>& pack,
                                              int64_t columns, int64_t entry, const SparsifyEntries& out) {
  const int64_t first = source.first_of(index);
  int64_t row = greater<int64_t>(first, 0) / columns, column = first - row * columns;
#pragma unroll
  for (const Word word : pack.words) {
    if (source.survives(word) && entry++ < out.capacity) {
      if (out.rows) out.rows[entry - 1] = row;
      out.columns[entry - 1] = column;
      static_cast<Word*>(out.values)[entry - 1] = word;
    }
    if (++column == columns) column = 0, ++row;
  }
  return entry;
}

template <typename Word>
__global__ void __launch_bounds__(kBlock)
    sparse_relu_fill(Source<Word> source, int64_t columns, Workspace workspace, SparsifyEntries out) {
  const int lane = lane_in_warp();
  const int64_t run = thread_in_grid();
  uint32_t bits = workspace.run_bits[run];
  long long entry = workspace.start_of(run);
  if (__shfl_sync(kAllLanes, entry, kWarp - 1) - __shfl_sync(kAllLanes, entry, 0) <= kFewSurvivors) {
    for (; bits; bits &= bits - 1) {
      const int64_t index = run * kWarp + __ffs(bits) - 1;
      entry = write_pack(source, index, source.load(index), columns, entry, out);
    }
    return;
  }
  for (uint32_t owners = __ballot_sync(kAllLanes, bits != 0); owners; owners &= owners - 1) {
    const int owner = __ffs(owners) - 1;
    const int64_t index = (run - lane + owner) * kWarp + lane;
    const Pack<Word> pack = source.load(index);
    const int found = source.survivors(pack);
    const int64_t start = __shfl_sync(kAllLanes, entry, owner) + warp_inclusive_sum(found) - found;
    if (found) write_pack(source, index, pack, columns, start, out);
  }
}

// A thread for each row counts the survivors before the row's first element. The one after them reports the total.
template <typename Word>
__global__ void __launch_bounds__(kBlock)
    sparse_relu_rows(Source<Word> source, int64_t rows, int64_t columns, Workspace workspace, SparsifyEntries out) {
  constexpr int kSize = Pack<Word>::kSize;
  const int64_t row = out.row_starts ? thread_in_grid() : rows + thread_in_grid();
  if (row > rows) return;
  int64_t entry = *workspace.total;
  if (row * columns < source.elements) {
    const int64_t place = row * columns + source.overhang, own = place / kSize, run = own / kWarp;
    entry = workspace.start_of(run);
    for (uint32_t bits = workspace.run_bits[run] & (kAllLanes >> (kWarp - 1 - own % kWarp)); bits; bits &= bits - 1) {
      const int64_t index = run * kWarp + __ffs(bits) - 1;
      entry += source.survivors(source.load(index), index == own ? int(place % kSize) : kSize);
    }
  }
  if (out.row_starts) out.row_starts[row] = lesser(entry, out.capacity);
  if (row == rows && out.count) *out.count = int32_t(lesser<int64_t>(entry, INT32_MAX));
  if (row == rows && out.overflow) *out.overflow = entry > out.capacity;
}

template <typename Word>
const char* count(const void* x, SparsifyType type, int64_t elements, Workspace workspace, SparsifyQueue queue) {
  const char* error =
      launch(sparse_relu_count<Word>, workspace.tiles * kBlock, queue, Source<Word>(x, type, elements), workspace);
  return error ? error : launch(sparse_relu_scan, kBlock, queue, workspace);
}

template <typename Word>
const char* fill(const void* x, SparsifyType type, int64_t rows, int64_t columns, Workspace workspace,
                 SparsifyEntries out, SparsifyQueue queue) {
  const Source<Word> source(x, type, rows * columns);
  const char* error = launch(sparse_relu_fill<Word>, workspace.tiles * kBlock, queue, source, columns, workspace, out);
  if (error || !(out.row_starts || out.count || out.overflow)) return error;
  return launch(sparse_relu_rows<Word>, out.row_starts ? rows + 1 : 1, queue, source, rows, columns, workspace, out);
}

}  // namespace
}  // namespace sparsify

int64_t sparsify_sparse_relu_workspace_bytes(SparsifyType type, int64_t elements) {
  using namespace sparsify;
  return 8 + Workspace::tiles_for(type, elements) * (8 + kBlock * (4 + 2));
}

const char* sparsify_sparse_relu_count(const void* x, SparsifyType type, int64_t elements, void* workspace,
                                       SparsifyQueue queue) {
  using namespace sparsify;
  if (!is_known(type)) return kUnknownType;
  const auto run = type == kSparsifyFp32 ? count<uint32_t> : count<uint16_t>;
  return run(x, type, elements, Workspace(workspace, type, elements), queue);
}

const char* sparsify_sparse_relu_fill(const void* x, SparsifyType type, int64_t rows, int64_t columns,
                                      const void* workspace, SparsifyEntries out, SparsifyQueue queue) {
  using namespace sparsify;
  if (!is_known(type)) return kUnknownType;
  const auto run = type == kSparsifyFp32 ? fill<uint32_t> : fill<uint16_t>;
  return run(x, type, rows, columns, Workspace(workspace, type, rows * columns), out, queue);
}
