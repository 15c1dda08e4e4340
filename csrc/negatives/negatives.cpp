#include "negatives/negatives.h"

#include <numeric>

#include "common/array.h"

namespace dhgeep {
namespace {

// Vose's alias method, for the nodes of one type. The first of them is number `first`.
void build_alias(const Launch& launch, Floats weights, int32_t first, Floats keeps, Ints aliases) {
  require(!launch.on_gpu(), "alias tables are built on the CPU");
  const int64_t count = weights.size();
  require(first >= 0 && count <= INT32_MAX - first, "the nodes' numbers are out of range");
  const float* weight = weights.view("weights", launch, {count});
  float* keep = keeps.view("keep", launch, {count});
  int32_t* alias = aliases.view("alias", launch, {count});
  const double total = std::accumulate(weight, weight + count, 0.0);
  std::vector<double> share(count);
  std::vector<int32_t> light, heavy;
  for (int32_t i = 0; i < count; ++i) {
    share[i] = total > 0 ? weight[i] * (count / total) : 1;
    (share[i] < 1 ? light : heavy).push_back(i);
    keep[i] = 1;
    alias[i] = first + i;
  }
  while (!light.empty() && !heavy.empty()) {
    const int32_t taker = light.back(), giver = heavy.back();
    light.pop_back();
    keep[taker] = static_cast<float>(share[taker]);
    alias[taker] = first + giver;
    if ((share[giver] -= 1 - share[taker]) < 1) {
      heavy.pop_back();
      light.push_back(giver);
    }
  }
}

void negatives(const Launch& launch, Longs type_starts, Floats keep, Ints alias, Ints sources, Ints targets, Longs keys,
               Longs seed, Ints candidates) {
  const int64_t batch = sources.size(), types = type_starts.size() - 1, width = candidates.extent(1);
  require(types > 0 && width > 0, "negatives need a node type and a target");
  const Negatives item{type_starts.view("type_starts", launch, {types + 1}),
                       types,
                       keep.view("keep", launch, {kAny}),
                       alias.view("alias", launch, {keep.size()}),
                       sources.view("sources", launch, {batch}),
                       targets.view("targets", launch, {batch}),
                       keys.view("keys", launch, {batch}),
                       width - 1,
                       seed.view("seed", launch, {}),
                       candidates.view("candidates", launch, {batch, width})};
  require_each(launch, types, "type_starts must rise within the table", [&](int64_t i) {
    return item.type_starts[i] >= 0 && item.type_starts[i] <= item.type_starts[i + 1] &&
           item.type_starts[i + 1] <= keep.size();
  });
  for_each(item, batch, 256, launch);
}

}  // namespace

void bind_negatives(py::module_& module) {
  define(module, "build_alias", build_alias);
  define(module, "negatives", negatives);
}

}  // namespace dhgeep
