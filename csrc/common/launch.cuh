// The CUDA side of launch.h.
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <string>

#include "common/launch.h"

// Lets a kernel point into its argument, which else is copied to each thread's stack.
#if defined(__grid_constant__) && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700)
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

namespace dhgeep {

template <class Item>
__global__ void item_kernel(const IN_PLACE Item item, int64_t count) {
  const int64_t thread = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  const int64_t i = std::is_base_of_v<Team, Item> ? thread / kWarpThreads : thread;
  if (i < count) item(i);
}

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// Leaves the thread's context as it was. To set the caller's GPU again would open a context there.
class OnGpu {
 public:
  explicit OnGpu(int gpu) {
    int count;
    check_cuda(cudaGetDeviceCount(&count));  // loads the driver
    static const auto get_context = driver<void**>("cuCtxGetCurrent");
    get_context(&callers_);
    check_cuda(cudaSetDevice(gpu));
  }

  ~OnGpu() {
    static const auto set_context = driver<void*>("cuCtxSetCurrent");
    set_context(callers_);
  }

 private:
  // Not linked, so that the extension loads without a driver.
  template <class Argument>
  static int (*driver(const char* name))(Argument) {
    return reinterpret_cast<int (*)(Argument)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
  }

  void* callers_ = nullptr;
};

template <class Item>
void for_each_on_gpu(const Item& item, int64_t count, const Launch& launch) {
  if (count == 0) return;
  constexpr bool kIsTeam = std::is_base_of_v<Team, Item>;
  constexpr int kBlockThreads = kWarpThreads * std::conditional_t<kIsTeam, Item, Team>::kTeamsInBlock;
  const int64_t threads = count * (kIsTeam ? kWarpThreads : 1);
  const auto blocks = static_cast<unsigned>((threads + kBlockThreads - 1) / kBlockThreads);
  const OnGpu guard(launch.gpu);
  item_kernel<<<blocks, kBlockThreads, 0, reinterpret_cast<cudaStream_t>(launch.stream)>>>(item, count);
  check_cuda(cudaGetLastError());
}

}  // namespace dhgeep
