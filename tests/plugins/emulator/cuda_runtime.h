// A test double of CUDA: unchanged kernel source runs on a CPU, with each thread of a block as a fiber.
//
// To ThreadSanitizer each fiber is a thread, and only __syncthreads orders them, so it sees a race within a block.
// Blocks run one after another, last first: it cannot see a race between two, or run one that waits for another.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "cuda_runtime_api.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define UNDER_TSAN(...) __VA_ARGS__
#else
#define UNDER_TSAN(...)
#endif

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
// The scheduler's own state is shared among the fibers on purpose.
#define UNWATCHED __attribute__((no_sanitize("thread"), noinline))

struct dim3 {
  unsigned x;
  dim3(unsigned size = 1) : x(size) {}
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

namespace emulator {

constexpr unsigned kLanes = 32, kMostThreads = 256;
constexpr size_t kStackBytes = 1 << 16;

enum State { kReady, kAtWarpCall, kAtBarrier, kDone };

struct Fiber {
  ucontext_t context;
  void* watcher;  // ThreadSanitizer's
  State state;
  int calls;
  uint64_t offered[2];  // by turns, as a lane may offer again before the others have read
};

inline Fiber fibers[kMostThreads], scheduler;
inline unsigned current, block;
inline void (*body)(void*);
inline void* body_argument;
inline char started, finished;

UNWATCHED inline dim3 thread_index() { return current; }
UNWATCHED inline dim3 block_index() { return block; }

[[noreturn]] inline void fail(const char* problem) {
  std::fprintf(stderr, "emulator: %s\n", problem);
  std::_Exit(70);
}

// Not swapcontext: AddressSanitizer forgets a stack's red zones at each of those.
UNWATCHED inline void pass(Fiber& from, Fiber& to) {
  volatile bool is_back = false;
  getcontext(&from.context);
  if (is_back) return;
  is_back = true;
  UNDER_TSAN(__tsan_switch_to_fiber(to.watcher, __tsan_switch_to_fiber_no_sync));
  setcontext(&to.context);
}

UNWATCHED inline void wait_as(State state) {
  fibers[current].state = state;
  pass(fibers[current], scheduler);
}

UNWATCHED inline void live() {
  for (;;) {
    UNDER_TSAN(__tsan_acquire(&started));
    body(body_argument);
    UNDER_TSAN(__tsan_release(&finished));
    wait_as(kDone);
  }
}

UNWATCHED inline void create(Fiber& fiber) {
  getcontext(&fiber.context);
  fiber.context.uc_stack.ss_sp = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  fiber.context.uc_stack.ss_size = kStackBytes;
  makecontext(&fiber.context, live, 0);
  UNDER_TSAN(fiber.watcher = __tsan_create_fiber(0));
}

// Runs one warp until it ends or reaches a barrier.
UNWATCHED inline State advance_warp(unsigned first) {
  for (;;) {
    for (current = first; current < first + kLanes; ++current) pass(scheduler, fibers[current]);
    for (unsigned lane = 1; lane < kLanes; ++lane) {
      if (fibers[first + lane].state != fibers[first].state) fail("the lanes of a warp parted before a full-mask call");
    }
    if (fibers[first].state != kAtWarpCall) return fibers[first].state;
  }
}

UNWATCHED inline void run_grid(unsigned blocks, unsigned threads, void (*kernel)(void*), void* argument) {
  static unsigned created = 0;
  for (; created < threads; ++created) create(fibers[created]);
  UNDER_TSAN(scheduler.watcher = __tsan_get_current_fiber());
  body = kernel, body_argument = argument;
  for (block = blocks; block--;) {
    for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].calls = 0;
    UNDER_TSAN(__tsan_release(&started));
    for (State state = kReady; state != kDone;) {
      state = advance_warp(0);
      for (unsigned first = kLanes; first < threads; first += kLanes) {
        if (advance_warp(first) != state) fail("some warps of a block left before a barrier");
      }
    }
    UNDER_TSAN(__tsan_acquire(&finished));
  }
}

struct Offers {
  uint64_t of[kLanes];
  unsigned lane;
};

UNWATCHED inline void exchange(unsigned mask, uint64_t value, Offers& offers) {
  if (mask != 0xFFFFFFFFu) fail("only full masks are emulated");
  const int turn = fibers[current].calls++ % 2;
  fibers[current].offered[turn] = value;
  wait_as(kAtWarpCall);
  offers.lane = current % kLanes;
  for (unsigned lane = 0; lane < kLanes; ++lane) offers.of[lane] = fibers[current - offers.lane + lane].offered[turn];
}

template <typename T, typename Pick>
T shuffle(unsigned mask, T value, Pick pick) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  Offers offers;
  exchange(mask, bits, offers);
  bits = pick(offers);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename Fold>
UNWATCHED int fold(const Offers& offers, int start, Fold step) {
  for (unsigned lane = 0; lane < kLanes; ++lane) start = step(start, int(offers.of[lane]), lane);
  return start;
}

}  // namespace emulator

#define threadIdx emulator::thread_index()
#define blockIdx emulator::block_index()

// Each barrier has its own address, or a warp that ran on to the next would seem to have passed on its later writes.
#define __syncthreads()                      \
  do {                                       \
    UNDER_TSAN(static char place);           \
    UNDER_TSAN(__tsan_release(&place));      \
    emulator::wait_as(emulator::kAtBarrier); \
    UNDER_TSAN(__tsan_acquire(&place));      \
  } while (false)

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return emulator::shuffle(mask, value, [=](const auto& offers) { return offers.of[lane % 32]; });
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return emulator::shuffle(mask, value, [=](const auto& offers) { return offers.of[offers.lane ^ bits]; });
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned gap) {
  return emulator::shuffle(mask, value, [=](const auto& x) { return x.of[x.lane < gap ? x.lane : x.lane - gap]; });
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  const auto step = [](int bits, int given, unsigned lane) { return int(bits | unsigned(given != 0) << lane); };
  return emulator::shuffle(mask, vote, [=](const auto& offers) { return emulator::fold(offers, 0, step); });
}
inline int __reduce_add_sync(unsigned mask, int value) {
  const auto step = [](int sum, int given, unsigned) { return sum + given; };
  return emulator::shuffle(mask, value, [=](const auto& offers) { return emulator::fold(offers, 0, step); });
}
inline int __reduce_max_sync(unsigned mask, int value) {
  const auto step = [](int most, int given, unsigned) { return given > most ? given : most; };
  return emulator::shuffle(mask, value, [=](const auto& offers) { return emulator::fold(offers, INT32_MIN, step); });
}

inline int __ffs(int bits) { return __builtin_ffs(bits); }

inline unsigned long long atomicMax(unsigned long long* place, unsigned long long value) {
  unsigned long long old = __atomic_load_n(place, __ATOMIC_RELAXED);
  if (old < value) __atomic_store_n(place, value, __ATOMIC_RELAXED);  // no other fiber runs in between
  return old;
}

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  const unsigned threads = config->blockDim.x;
  if (!config->gridDim.x || threads % 32 || threads > emulator::kMostThreads || config->stream != emulator::kStream) {
    return cudaErrorInvalidValue;
  }
  auto run = [&] { kernel(arguments...); };
  emulator::run_grid(config->gridDim.x, threads, [](void* job) { (*static_cast<decltype(run)*>(job))(); }, &run);
  return cudaSuccess;
}
