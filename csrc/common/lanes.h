// A warp on the host, for the build that tests the kernels' logic without a GPU: CUDA's warp functions, on coroutines.
//
// A lane runs alone from one such function to the next, and the lanes' order changes each time. CUDA allows that
// schedule, so a missing __syncwarp gives a wrong result here.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#define __shared__ static thread_local

namespace dhgeep {

inline thread_local struct ThreadIndex {
  int x;
} threadIdx;

class SimulatedWarp {
 public:
  static constexpr int kLanes = 32;

  static SimulatedWarp& get() {
    static thread_local SimulatedWarp warp;
    return warp;
  }

  void run(std::function<void()> body) {
    body_ = std::move(body);
    for (Lane& lane : lanes_) {
      getcontext(&lane.context);
      lane.context.uc_stack = {lane.stack.data(), 0, lane.stack.size()};
      lane.context.uc_link = &scheduler_;
      makecontext(&lane.context, [] { get().body_(), get().lanes_[threadIdx.x].waits_in = {}; }, 0);
    }
    do {
      for (int turn = 0; turn < kLanes; ++turn) {
        threadIdx.x = turn ^ rounds_ * 13 % kLanes;
        swapcontext(&scheduler_, &lanes_[threadIdx.x].context);
      }
      ++rounds_;
      for (int i = 0; i < kLanes; ++i) {
        if (lanes_[i].waits_in != lanes_[0].waits_in) throw std::logic_error("the lanes of a warp have parted");
        shown_[i] = lanes_[i].value;
      }
    } while (!lanes_[0].waits_in.empty());
  }

  // Waits until all lanes have called the same function, and returns their values.
  const uint32_t* meet(std::string_view function, uint32_t value) {
    Lane& lane = lanes_[threadIdx.x];
    lane.waits_in = function, lane.value = value;
    swapcontext(&lane.context, &scheduler_);
    return shown_;
  }

 private:
  struct Lane {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(1 << 17);
    std::string_view waits_in;  // empty once it has finished
    uint32_t value;
  };

  std::function<void()> body_;
  ucontext_t scheduler_;
  Lane lanes_[kLanes];
  uint32_t shown_[kLanes], rounds_ = 0;
};

inline void __syncwarp() { SimulatedWarp::get().meet(__func__, 0); }

template <class T>
T __shfl_sync(uint32_t, T value, int lane) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  std::memcpy(&value, SimulatedWarp::get().meet(__func__, bits) + lane, sizeof bits);
  return value;
}

template <class T>
T __shfl_xor_sync(uint32_t mask, T value, int gap) {
  return __shfl_sync(mask, value, threadIdx.x ^ gap);
}

inline uint32_t lanes_with(const uint32_t* values, uint32_t value) {
  uint32_t lanes = 0;
  for (int i = 0; i < SimulatedWarp::kLanes; ++i) lanes |= uint32_t{values[i] == value} << i;
  return lanes;
}

inline uint32_t __ballot_sync(uint32_t, bool holds) {
  return lanes_with(SimulatedWarp::get().meet(__func__, holds), 1);
}

inline uint32_t __match_any_sync(uint32_t, uint32_t value) {
  return lanes_with(SimulatedWarp::get().meet(__func__, value), value);
}

inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }

template <class T>
void atomicAdd(T* sum, T part) {
  *sum += part;
}

inline int32_t atomicCAS(int32_t* cell, int32_t expected, int32_t value) {
  return *cell == expected ? std::exchange(*cell, value) : *cell;
}

}  // namespace dhgeep
