#include "walk/walk.h"

#include "index/arrays.h"

namespace dhgeep {
namespace {

constexpr int32_t kCpuLanes = 64;

template <bool kPlain>
void run(const Walks& walks, const Launch& launch) {
  if (launch.in_warps()) return for_each_on_gpu(WalkGroup<1, kPlain>{walks}, walks.walks, launch);
  const WalkGroup<kCpuLanes, kPlain> group{walks};
  for_pieces((walks.walks + walks.group - 1) / walks.group, 1, launch,
             [&](int64_t begin, int64_t end) { for_range(group, begin, end); });
}

// `path` is a list of arcs, repeated for as long as the walk lasts.
void walk(const Launch& launch, const IndexArrays& arrays, std::vector<int64_t> path, Longs starts,
          std::optional<Longs> after, Longs before, int32_t recency, uint64_t seed, Longs nodes,
          std::optional<Longs> edge_ids) {
  const int64_t count = starts.size(), length = nodes.extent(1) - 1, steps = path.size();
  require(steps > 0 && steps <= kMaxPathSteps && length > 0 && length <= INT32_MAX && recency > 0 && recency <= 64,
          "a walk needs a path of 1 to 32 steps, a length and a recency of 1 to 64");
  // On the CPU an item spans whole huge pages of the output, so that two threads seldom wait on one page fault.
  const int64_t group = launch.in_warps() ? 1 : std::clamp<int64_t>(count / (8 * launch.threads), 1024, 32768);
  Walks walks{arrays.view(launch),
              arrays.arc(path[0]),
              {},
              starts.view("starts", launch, {count}),
              view_if_given(after, "after", launch, {count}),
              before.view("before", launch, {count}),
              count,
              length,
              recency,
              seed,
              nodes.view("nodes", launch, {count, length + 1}),
              view_if_given(edge_ids, "edge_ids", launch, {count, length}),
              group};
  for (int64_t step = 0; step < steps; ++step) {
    // Where the walk ends anyway, the arc's own reverse offers a row that is safe to read.
    const auto next = static_cast<int32_t>((step + 1) % steps);
    const Arc arc = arrays.arc(path[step]), back = arrays.arc(path[step] ^ 1);
    const Arc onward = step + 1 < length ? arrays.arc(path[next]) : back;
    require(onward.first_source == back.first_source && onward.source_count == back.source_count,
            "the path does not chain");
    walks.legs[step] = {onward.first_row - onward.first_source, static_cast<int32_t>(arc.first_target), next};
  }
  !after && !edge_ids && recency == 1 ? run<true>(walks, launch) : run<false>(walks, launch);
}

}  // namespace

void bind_walk(py::module_& module) { define(module, "walk", walk); }

}  // namespace dhgeep
