#include "nearest/nearest.h"

#include "common/array.h"

namespace dhgeep {
namespace {

void affinities(const Launch& launch, Floats queries, Floats table, Ints rows, Floats out) {
  const int64_t batch = rows.extent(0), width = rows.extent(1), dim = table.extent(1);
  const Affinities item{{},
                        table.extent(0),
                        dim,
                        width,
                        queries.view("queries", launch, {batch, dim}),
                        table.view("table", launch, {kAny, dim}),
                        rows.view("rows", launch, {batch, width}),
                        out.view("out", launch, {batch, width})};
  for_each(item, batch, 16, launch);
}

void top_columns(const Launch& launch, Floats scores, const std::optional<std::array<Longs, 3>>& windows,
                 Ints columns) {
  const int64_t rows = scores.extent(0);
  require(std::max(scores.extent(1), columns.extent(1)) <= INT32_MAX, "the rows are too wide");
  const auto width = static_cast<int32_t>(scores.extent(1)), k = static_cast<int32_t>(columns.extent(1));
  const float* score = scores.view("scores", launch, {rows, width});
  int32_t* column = columns.view("columns", launch, {rows, k});
  const auto run = [&](const auto& item) { for_each(item, k ? rows : 0, 1 + 65536 / (int64_t{width} + 1), launch); };
  if (!windows) return run(TopColumns<false>{{}, width, k, score, column, nullptr, nullptr, nullptr});
  const auto& [after, until, times] = *windows;
  run(TopColumns<true>{{},
                       width,
                       k,
                       score,
                       column,
                       after.view("after", launch, {width}),
                       until.view("until", launch, {width}),
                       times.view("times", launch, {rows})});
}

}  // namespace

void bind_nearest(py::module_& module) {
  define(module, "affinities", affinities);
  define(module, "top_columns", top_columns);
}

}  // namespace dhgeep
