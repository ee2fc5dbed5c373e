// Asked of the portable library, to choose among the others.
#include "../common/sparsify.h"

SPARSIFY_API const char* sparsify_best_instruction_set() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return "portable";
  }
  const bool has_512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                       __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
  return has_512 ? "avx512" : "avx2";
#else
  return "portable";
#endif
}
