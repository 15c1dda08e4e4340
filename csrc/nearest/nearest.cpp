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

// Nearly every score is below the k-th best so far, so whole runs are dismissed by one vector comparison.
template <bool kTimed>
struct TopColumns {
  static constexpr int64_t kRun = 64;
  int64_t width, k;
  const float* scores;
  int32_t* columns;
  const int64_t *after, *until, *times;  // if timed, a column counts for the rows with after < time <= until

  void operator()(int64_t row) const {
    const float* score = scores + row * width;
    const auto better = [score](int32_t a, int32_t b) {
      return score[a] > score[b] || (score[a] == score[b] && a < b);
    };
    const int64_t time = kTimed ? times[row] : 0;
    const auto counts = [&](int64_t c) { return !kTimed || ((after[c] < time) & (time <= until[c])); };
    int32_t* heap = columns + row * k;
    int64_t size = 0;
    float bar = -INFINITY;
    for (int64_t begin = 0; begin < width; begin += kRun) {
      const int64_t end = lesser(width, begin + kRun);
      if (end - begin == kRun) {
        int32_t above = 0;
        for (int64_t c = 0; c < kRun; ++c) above += (score[begin + c] > bar) & counts(begin + c);
        if (above == 0) continue;
      }
      for (int64_t c = begin; c < end; ++c) {
        if (!((score[c] > bar) & counts(c))) continue;
        if (size == k) std::pop_heap(heap, heap + size--, better);
        heap[size++] = static_cast<int32_t>(c);
        std::push_heap(heap, heap + size, better);
        if (size == k) bar = score[heap[0]];
      }
    }
    std::sort_heap(heap, heap + size, better);
    std::fill(heap + size, heap + k, -1);
  }
};

void top_columns(const Launch& launch, Floats scores, const std::optional<std::array<Longs, 3>>& windows,
                 Ints columns) {
  require(!launch.on_gpu(), "top_columns runs on the CPU");
  const int64_t rows = scores.extent(0), width = scores.extent(1), k = columns.extent(1);
  const float* score = scores.view("scores", launch, {rows, width});
  int32_t* column = columns.view("columns", launch, {rows, k});
  const auto run = [&](const auto& item) {
    for_pieces(k ? rows : 0, 1 + 65536 / (width + 1), launch,
               [&](int64_t begin, int64_t end) { for_range(item, begin, end); });
  };
  if (!windows) return run(TopColumns<false>{width, k, score, column, nullptr, nullptr, nullptr});
  const auto& [after, until, times] = *windows;
  run(TopColumns<true>{width, k, score, column, after.view("after", launch, {width}),
                       until.view("until", launch, {width}), times.view("times", launch, {rows})});
}

}  // namespace

void bind_nearest(py::module_& module) {
  define(module, "affinities", affinities);
  define(module, "top_columns", top_columns);
}

}  // namespace dhgeep
