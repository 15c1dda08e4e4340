#include "walk/walk.h"

#include "index/arrays.h"

namespace dhgeep {
namespace {

constexpr int32_t kCpuLanes = 256;

void walk(const Launch& launch, const IndexArrays& arrays, Ints path, Longs starts, std::optional<Longs> after,
          Longs before, int32_t recency, uint64_t seed, Longs nodes, std::optional<Longs> edge_ids) {
  const int64_t count = starts.size(), length = nodes.extent(1) - 1;
  require(path.size() > 0 && length >= 0, "a walk needs a path and a start");
  const Walks walks{arrays.view(launch),
                    path.view("path", launch, {kAny}),
                    path.size(),
                    starts.view("starts", launch, {count}),
                    view_if_given(after, "after", launch, {count}),
                    before.view("before", launch, {count}),
                    count,
                    length,
                    recency,
                    seed,
                    nodes.view("nodes", launch, {count, length + 1}),
                    view_if_given(edge_ids, "edge_ids", launch, {count, length})};
  if (launch.on_gpu()) return for_each_on_gpu(WalkGroup<1>{walks}, count, launch);
  // A piece spans whole huge pages of the output, so that two threads seldom wait on one page fault.
  const int64_t groups = (count + kCpuLanes - 1) / kCpuLanes;
  const int64_t grain = std::clamp<int64_t>(groups / (16 * launch.threads), 1, 128);
  const WalkGroup<kCpuLanes> group{walks};
  for_pieces(groups, grain, launch, [&](int64_t begin, int64_t end) { for_range(group, begin, end); });
}

}  // namespace

void bind_walk(py::module_& module) { define(module, "walk", walk); }

}  // namespace dhgeep
