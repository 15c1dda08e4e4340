#include "reach/reach.h"

#include <array>

#include "index/arrays.h"

namespace dhgeep {
namespace {

// An old event keeps this weight, so that products along a path stay clear of subnormal numbers.
constexpr float kLeastWeight = 0x1p-20f;

using TieArrays = std::tuple<Ints, Floats, Ints, Floats>;

Ties view(const Launch& launch, const IndexArrays& index, const TieArrays& arrays) {
  const auto& [sizes, totals, neighbours, weights] = arrays;
  const int64_t rows = index.row_starts.size() - 1, entries = index.entries.extent(0);
  return {sizes.view("sizes", launch, {rows}), totals.view("totals", launch, {rows, kScales}),
          neighbours.view("neighbours", launch, {entries}), weights.view("weights", launch, {entries, kScales})};
}

using HalfLives = std::array<double, kScales - 1>;

// What an event weighs at each scale, as of `now`. The first scale does not decay.
class Decay {
 public:
  Decay(int64_t now, const HalfLives& half_lives) : now_(now), unit_(half_lives[0]) {
    for (int s = 1; s < kScales; ++s) {
      require(half_lives[s - 1] > 0, "a half-life must be positive");
      rates_[s] = static_cast<float>(std::log(2.0) * unit_ / half_lives[s - 1]);
    }
  }

  std::array<float, kScales> operator()(int64_t time) const {
    const float elapsed = age(time, std::max(now_, time), unit_);
    std::array<float, kScales> weights;
    for (int s = 0; s < kScales; ++s) weights[s] = std::max(fade(rates_[s] * elapsed), kLeastWeight);
    return weights;
  }

 private:
  int64_t now_;
  double unit_;
  std::array<float, kScales> rates_{};
};

// The weights that build_ties gives to events at these times; 0 for one that is not before `before`.
void event_weights(const Launch& launch, Longs times, int64_t before, int64_t now, HalfLives half_lives, Floats out) {
  require(!launch.on_gpu(), "events are weighed on the CPU");
  const Decay decay(now, half_lives);
  const int64_t* time = times.view("times", launch, {kAny});
  float* weight = out.view("weights", launch, {times.size(), kScales});
  for (int64_t i = 0; i < times.size(); ++i) {
    const auto own = is_past(time[i], before) ? decay(time[i]) : std::array<float, kScales>{};
    std::copy(own.begin(), own.end(), weight + i * kScales);
  }
}

// Fills one arc's rows, which start as zeros, from its events before `before`, as they weigh at `now`.
void build_ties(const Launch& launch, const IndexArrays& arrays, const TieArrays& tie_arrays, int64_t arc_number,
                int64_t before, int64_t now, HalfLives half_lives) {
  require(!launch.on_gpu(), "ties are built on the CPU");
  const Index index = arrays.view(launch);
  const Ties ties = view(launch, arrays, tie_arrays);
  const Arc arc = arrays.arc(arc_number);
  const Decay decay(now, half_lives);

  struct Tie {
    int32_t neighbour;
    std::array<float, kScales> weight;
  };
  for_pieces(arc.source_count, 512, launch, [&](int64_t begin, int64_t end) {
    std::vector<int32_t> memory;
    std::vector<Tie> row;
    std::vector<uint64_t> order;
    for (int64_t i = begin; i < end; ++i) {
      const Span past = index.past(index.row(arc, arc.first_source + i), before);
      if (past.size() == 0) continue;
      Arena needed{nullptr, 0};
      NodeMap{needed, past.size()};
      if (memory.size() < static_cast<size_t>(needed.used)) memory.resize(needed.used);
      Arena arena{memory.data(), 0};
      NodeMap map(arena, past.size());
      map.reset(past.size());
      row.clear();
      std::array<float, kScales> total{};
      for (int32_t slot = past.begin; slot < past.end; ++slot) {
        const Entry& entry = index.entries[slot];
        const size_t number = map.add(entry.neighbour);
        if (number == row.size()) row.push_back({entry.neighbour, {}});
        const auto weights = decay(entry.time);
        for (int s = 0; s < kScales; ++s) {
          row[number].weight[s] += weights[s];
          total[s] += weights[s];
        }
      }
      order.clear();
      for (const Tie& tie : row) order.push_back(rank_key(tie.weight[1] + tie.weight[2], order.size()));
      std::sort(order.rbegin(), order.rend());
      for (size_t place = 0; place < row.size(); ++place) {
        const Tie& tie = row[number_in(order[place])];
        ties.neighbours[past.begin + place] = tie.neighbour;
        std::copy(tie.weight.begin(), tie.weight.end(), ties.weights + (past.begin + place) * kScales);
      }
      ties.sizes[arc.first_row + i] = static_cast<int32_t>(row.size());
      std::copy(total.begin(), total.end(), ties.totals + (arc.first_row + i) * kScales);
    }
  });
}

// The int32 words that one worker needs.
int64_t reach_scratch(int32_t budget, int32_t frontier, int32_t depth, int32_t paths, int32_t pool) {
  require(frontier >= 1 && frontier <= budget && budget <= 1 << 16 && frontier <= 1 << 12, "bad frontier or budget");
  require(depth >= 1 && depth <= kMaxDepth && paths >= 1 && paths <= kMaxPaths, "too many or too long meta-paths");
  require(pool >= 0 && pool <= 1 << 24, "the pool is too large");
  Arena arena{nullptr, 0};
  ReachScratch(arena, {budget, frontier, depth, paths, pool});
  return arena.used;
}

void reach(const Launch& launch, const IndexArrays& arrays, const TieArrays& ties, Ints trie, int32_t depth,
           int32_t budget, int32_t frontier, int32_t repeats, Ints sources, Ints given, Ints scratch, Ints candidates,
           Floats mass) {
  const int64_t batch = sources.size(), workers = scratch.extent(0);
  require(mass.extent(1) <= INT32_MAX && mass.extent(2) <= INT32_MAX, "the pool is too large");
  const auto pool = static_cast<int32_t>(mass.extent(1)), paths = static_cast<int32_t>(mass.extent(2));
  const int64_t scratch_size = reach_scratch(budget, frontier, depth, paths, pool);
  require(workers > 0 && repeats >= 0 && given.extent(1) <= pool, "reach needs a worker, and room for the given");
  const Reach item{arrays.view(launch),
                   view(launch, arrays, ties),
                   reinterpret_cast<const Branch*>(trie.view("trie", launch, {kAny, 3})),
                   trie.extent(0),
                   {budget, frontier, depth, paths, pool},
                   repeats,
                   batch,
                   given.extent(1),
                   workers,
                   scratch_size,
                   sources.view("sources", launch, {batch}),
                   given.view("given", launch, {batch, kAny}),
                   scratch.view("scratch", launch, {workers, scratch_size}),
                   candidates.view("candidates", launch, {batch, pool}),
                   reinterpret_cast<Mass*>(mass.view("mass", launch, {batch, pool, paths, kChannels}))};
  require_each(launch, item.branches, "the trie is not a tree of arcs, depth first", [&](int64_t i) {
    const Branch branch = item.trie[i];
    const int32_t deepest = std::min(depth, i ? item.trie[i - 1].depth + 1 : 1);
    return branch.depth >= 1 && branch.depth <= deepest && branch.arc >= 0 && branch.arc < item.index.arc_count &&
           branch.path < paths;
  });
  for_each(item, std::min(workers, batch), 1, launch);
}

}  // namespace

void bind_reach(py::module_& module) {
  define(module, "event_weights", event_weights);
  define(module, "build_ties", build_ties);
  define(module, "reach_scratch", reach_scratch);
  define(module, "reach", reach);
}

}  // namespace dhgeep
