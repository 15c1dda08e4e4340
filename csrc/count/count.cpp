#include "count/count.h"

#include "index/arrays.h"

namespace dhgeep {
namespace {

void count(const Launch& launch, const IndexArrays& arrays, Ints nodes, Longs before, Ints counts) {
  const int64_t batch = nodes.size(), times = before.extent(1);
  const Count item{{},
                   arrays.view(launch),
                   nodes.view("nodes", launch, {batch}),
                   before.view("before", launch, {batch, times}),
                   times,
                   counts.view("counts", launch, {batch, times}),
                   batch,
                   launch.in_warps() ? 1 : 512};
  for_each(item, (batch + item.group - 1) / item.group, 1, launch);
}

}  // namespace

void bind_count(py::module_& module) { define(module, "count", count); }

}  // namespace dhgeep
