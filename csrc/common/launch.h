// Runs a per-item function over a range, on CPU threads or as a CUDA kernel.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <type_traits>

#include "common/instruction_sets.h"
#include "common/team.h"

namespace dhgeep {

struct Launch {
  int threads;
  int gpu;  // -1 for the CPU
  uintptr_t stream;

  bool on_gpu() const { return gpu >= 0; }
  bool in_warps() const { return on_gpu() || Team::kMembers > 1; }  // also in the build that simulates them
};

// OpenMP's threads do not survive fork(), and a child that asks for them hangs.
inline bool forked = false;

// Calls body(begin, end) on pieces of [0, count). OpenMP shares torch's threads, where a pool of our own
// would compete with them.
template <class Body>
void for_pieces(int64_t count, int64_t grain, const Launch& launch, const Body& body) {
  const int64_t pieces = (count + grain - 1) / grain;
  const auto run = [&](int64_t piece) { body(piece * grain, std::min(count, (piece + 1) * grain)); };
  if (forked || launch.threads == 1 || pieces < 2) {
    for (int64_t piece = 0; piece < pieces; ++piece) run(piece);
    return;
  }
#pragma omp parallel for schedule(dynamic) num_threads(launch.threads)
  for (int64_t piece = 0; piece < pieces; ++piece) run(piece);
}

#ifdef DHGEEP_CUDA
// Each op's .cu file instantiates this for its items.
template <class Item>
void for_each_on_gpu(const Item& item, int64_t count, const Launch& launch);
#elif defined(DHGEEP_LANES)
template <class Item>
void for_each_on_gpu(const Item& item, int64_t count, const Launch&) {
  for (int64_t i = count; i-- > 0;)
    std::is_base_of_v<Team, Item> ? SimulatedWarp::get().run([&] { item(i); }) : item(i);
}
#else
template <class Item>
void for_each_on_gpu(const Item&, int64_t, const Launch&) {
  throw std::runtime_error("dhgeep was built without CUDA: reinstall it with nvcc on the PATH");
}
#endif

template <class Item>
void for_each(const Item& item, int64_t count, int64_t grain, const Launch& launch) {
  if (launch.in_warps()) return for_each_on_gpu(item, count, launch);
  for_pieces(count, grain, launch, [&](int64_t begin, int64_t end) { for_range(item, begin, end); });
}

}  // namespace dhgeep
