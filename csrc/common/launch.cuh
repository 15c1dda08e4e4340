// The CUDA side of launch.h.
#pragma once

#include <cuda_runtime.h>

#include <string>
#include <type_traits>

#include "common/launch.h"
#include "common/team.h"

namespace dhgeep {

constexpr int kBlockThreads = 128;

template <class Item>
__global__ void item_kernel(const Item item, int64_t count) {
  const int64_t thread = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  const int64_t i = std::is_base_of_v<Team, Item> ? thread / kWarpThreads : thread;
  if (i < count) item(i);
}

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

template <class Item>
void for_each_on_gpu(const Item& item, int64_t count, const Launch& launch) {
  if (count == 0) return;
  const int64_t threads = count * (std::is_base_of_v<Team, Item> ? kWarpThreads : 1);
  const auto blocks = static_cast<unsigned>((threads + kBlockThreads - 1) / kBlockThreads);
  int callers_gpu;
  check_cuda(cudaGetDevice(&callers_gpu));
  check_cuda(cudaSetDevice(launch.gpu));
  item_kernel<<<blocks, kBlockThreads, 0, reinterpret_cast<cudaStream_t>(launch.stream)>>>(item, count);
  const cudaError_t launched = cudaGetLastError();
  check_cuda(cudaSetDevice(callers_gpu));
  check_cuda(launched);
}

}  // namespace dhgeep
