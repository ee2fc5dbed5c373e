# The kernel libraries that `pip install` builds. `sparsify plugins build` makes the TensorRT one from the sources.
cmake_minimum_required(VERSION 3.24)
project(sparsify_kernels LANGUAGES CXX)

option(SPARSIFY_CUDA "Build the CUDA library, if nvcc is found" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(HOME_IN_WHEEL sparsify/native/lib)
find_package(OpenMP REQUIRED)

function(add_cpu_library name)
  add_library(${name} SHARED cpu/argmax.cpp cpu/sparse_relu.cpp cpu/spmm.cpp cpu/processor.cpp)
  target_compile_options(${name} PRIVATE -O3 -fno-strict-aliasing -Wall -Wextra ${ARGN})
  target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  set_target_properties(${name} PROPERTIES PREFIX libsparsify_ SUFFIX .so)
  install(TARGETS ${name} DESTINATION ${HOME_IN_WHEEL})
endfunction()

add_cpu_library(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(AVX2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  add_cpu_library(avx2 ${AVX2})
  add_cpu_library(avx512 ${AVX2} -mavx512f -mavx512bw -mavx512vl -mavx512dq -mprefer-vector-width=512)
endif()

include(CheckLanguage)
if(SPARSIFY_CUDA)
  check_language(CUDA)
endif()
if(SPARSIFY_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE KNOWN)
    foreach(architecture 80 86 89 90 100 120)
      if(KNOWN MATCHES "sm_${architecture}")
        list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
      endif()
    endforeach()
    list(APPEND CMAKE_CUDA_ARCHITECTURES 80-virtual)  # PTX, which the driver compiles for any other
  endif()
  enable_language(CUDA)
  add_library(cuda SHARED cuda/argmax.cu cuda/sparse_relu.cu cuda/spmm.cu)
  set_target_properties(cuda PROPERTIES PREFIX libsparsify_ CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
  target_link_options(cuda PRIVATE LINKER:--exclude-libs,ALL)  # torch has a CUDA runtime of its own
  install(TARGETS cuda DESTINATION ${HOME_IN_WHEEL})
endif()

install(DIRECTORY common cuda tensorrt DESTINATION sparsify/native/src)
