#include "history/history.h"

#include "index/arrays.h"

namespace dhgeep {
namespace {

void history(const Launch& launch, const IndexArrays& arrays, Longs type_starts, Ints plan, Ints routes, Ints sources,
             Longs before, Longs keys, double unit, Longs seed, Ints nodes, Floats ages, Ints chosen,
             std::optional<Ints> slots) {
  const int64_t batch = sources.size(), types = plan.extent(0), walks = plan.extent(1);
  const int64_t instances = ages.extent(1), edges = ages.extent(2);
  require(types > 0 && edges > 0 && walks <= kMaxWalks && instances <= kMaxWalks,
          "the plan is empty or has too many walks");
  const History item{arrays.view(launch),
                     type_starts.view("type_starts", launch, {types + 1}),
                     plan.view("plan", launch, {types, walks}),
                     routes.view("routes", launch, {kAny, edges + 1}),
                     types,
                     static_cast<int32_t>(walks),
                     static_cast<int32_t>(instances),
                     static_cast<int32_t>(edges),
                     sources.view("sources", launch, {batch}),
                     before.view("before", launch, {batch}),
                     keys.view("keys", launch, {batch}),
                     unit,
                     seed.view("seed", launch, {}),
                     nodes.view("nodes", launch, {batch, instances, edges + 1}),
                     ages.view("ages", launch, {batch, instances, edges}),
                     chosen.view("chosen", launch, {batch, instances}),
                     view_if_given(slots, "slots", launch, {batch, instances, edges}),
                     batch,
                     launch.in_warps() ? 1 : 32};
  require_each(launch, plan.size(), "the plan names a route that is missing",
               [&](int64_t i) { return item.plan[i] < routes.extent(0); });
  if (launch.in_warps() && std::max(walks, instances) <= 64)
    return for_each_on_gpu(HistoryGroup<64>{item, {}}, batch, launch);
  for_each(HistoryGroup<kMaxWalks>{item, {}}, (batch + item.group - 1) / item.group, 1, launch);
}

}  // namespace

void bind_history(py::module_& module) {
  module.attr("MAX_WALKS") = kMaxWalks;
  define(module, "history", history);
}

}  // namespace dhgeep
