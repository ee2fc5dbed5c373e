// A test double of CUDA's runtime API. Device memory is host memory, and a stream does its work at once.
#pragma once

#include <cstring>

struct CUstream_st;
struct CUevent_st;
using cudaStream_t = CUstream_st*;
using cudaEvent_t = CUevent_st*;
enum cudaError_t { cudaSuccess = 0, cudaErrorInvalidValue = 1 };

namespace emulator {
// Work on any other stream fails, so a kernel cannot stray onto the default one.
inline const cudaStream_t kStream = reinterpret_cast<cudaStream_t>(0x5EED0);
}  // namespace emulator

inline const char* cudaGetErrorString(cudaError_t) { return "invalid argument"; }

inline cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  if (stream != emulator::kStream) return cudaErrorInvalidValue;
  std::memset(memory, value, bytes);
  return cudaSuccess;
}
