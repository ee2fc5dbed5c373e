// What the CUDA kernels share: 16-byte loads, a warp's place, and the launch.
#pragma once

#include <cuda_runtime.h>

#include "../common/bits.h"

namespace sparsify {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
constexpr int kWarpsPerBlock = kBlock / kWarp;
constexpr unsigned kAllLanes = 0xFFFFFFFFu;

// kWidth elements that are loaded as one.
template <typename Word, int kWidth = 16 / sizeof(Word)>
struct alignas(kWidth * sizeof(Word)) Pack {
  static constexpr int kSize = kWidth;
  Word words[kWidth];
};

template <typename Word>
SPARSIFY_INLINE int elements_past_alignment(const Word* pointer) {
  return int(reinterpret_cast<uintptr_t>(pointer) % 16 / sizeof(Word));
}

__device__ __forceinline__ int64_t thread_in_grid() { return int64_t(blockIdx.x) * kBlock + threadIdx.x; }
__device__ __forceinline__ int64_t warp_in_grid() { return thread_in_grid() / kWarp; }
__device__ __forceinline__ int lane_in_warp() { return threadIdx.x % kWarp; }

inline const char* message(cudaError_t error) { return error == cudaSuccess ? nullptr : cudaGetErrorString(error); }

inline const char* clear(void* memory, int64_t bytes, SparsifyQueue queue) {
  return bytes ? message(cudaMemsetAsync(memory, 0, bytes, static_cast<cudaStream_t>(queue.stream))) : nullptr;
}

// Starts at least `threads` threads, in whole blocks.
template <typename... Parameters, typename... Arguments>
const char* launch(void (*kernel)(Parameters...), int64_t threads, SparsifyQueue queue, Arguments... arguments) {
  const int64_t blocks = ceil_div(threads, kBlock);
  if (blocks == 0) return nullptr;
  if (blocks > INT32_MAX) return "the tensor needs more blocks than CUDA launches";
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(blocks));
  config.blockDim = dim3(kBlock);
  config.stream = static_cast<cudaStream_t>(queue.stream);
  return message(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace sparsify
