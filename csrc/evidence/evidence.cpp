#include "evidence/evidence.h"

#include "timeline/arrays.h"

namespace dhgeep {
namespace {

constexpr int kMaxDepth = 40, kMaxPaths = 64;

// budget, frontier, transit, depth and paths; then the fields of Places, and those of SuccessionLimits but `scanned`
using Sizes = std::array<int32_t, 14>;

Evidence sized(const Sizes& sizes, int64_t board_width) {
  const auto [budget, frontier, transit, depth, paths, given, found, popular, repeats, ties, scanned, seeds, peers,
              reach] = sizes;
  require(frontier >= 1 && frontier <= budget && budget <= 1 << 16 && frontier <= 1 << 12, "bad frontier or budget");
  require(depth >= 1 && depth <= kMaxDepth && paths >= 1 && paths <= kMaxPaths, "too many or too long meta-paths");
  for (const int64_t count : {transit, given, found, popular, repeats, ties, scanned})
    require(count >= 0 && count <= 1 << 20 && board_width <= 1 << 20, "the pool is too large");
  for (const int32_t count : {seeds, peers, reach})
    require(count >= 0 && count <= 1 << 12 && int64_t{seeds} * peers * reach <= 1 << 20, "succession reads too much");
  Evidence item{};
  item.succession = {seeds, scanned, peers, reach};
  item.limits = {budget, frontier, transit, depth, paths, 0};
  item.places = {given, found, popular, repeats, ties, scanned};
  item.board_width = static_cast<int32_t>(board_width);
  return item;
}

// The int32 words that one worker needs.
int64_t evidence_scratch(const Sizes& sizes, int64_t board_width, int32_t nodes) {
  require(nodes >= 0, "the nodes are fewer than none");
  Evidence item = sized(sizes, board_width);
  item.timeline.nodes = nodes;
  Arena arena{nullptr, 0};
  Evidence::Scratch(arena, item);
  return arena.used;
}

template <class Record>
Record* float_records(const Floats& array, const char* name, const Launch& launch, int64_t batch, int64_t each) {
  return reinterpret_cast<Record*>(array.view(name, launch, {batch, each, sizeof(Record) / sizeof(float)}));
}

bool lies_within(Span span, int64_t size) { return 0 <= span.begin && span.begin <= span.end && span.end <= size; }

using Tables = std::tuple<Ints, Ints, Longs, Ints, Longs, Ints>;
using Queries = std::tuple<Ints, Ints, Longs>;
using Visits = std::tuple<TimelineArrays, Ints, Longs>;
using Outputs = std::tuple<Ints, Floats, Floats, Floats, Ints, Floats, Floats>;

void evidence(const Launch& launch, const TimelineArrays& timeline, const Tables& tables, const Sizes& sizes,
              float smoothing, const Queries& queries, const std::optional<Visits>& visits, Ints given, Ints scratch,
              const Outputs& outputs) {
  const auto& [targets, trie, board_times, boards, arrival_times, arrivals] = tables;
  const auto& [sources, asked, times] = queries;
  const auto& [candidates, pairs, own, tokens, token_keys, successions, seeds] = outputs;
  const int64_t batch = sources.size(), branches = trie.extent(0), board_count = board_times.size();
  Evidence item = sized(sizes, boards.extent(1));
  const Places places = item.places;
  item.limits.smoothing = smoothing;
  item.timeline = timeline.view(launch);
  item.targets = records<Target>(targets, "targets", launch, kAny);
  item.target_count = static_cast<int32_t>(targets.extent(0));
  item.trie = records<Branch>(trie, "trie", launch, kAny);
  item.board_times = board_times.view("board_times", launch, {board_count});
  item.boards = boards.view("boards", launch, {board_count, kAny});
  item.arrival_times = arrival_times.view("arrival_times", launch, {item.timeline.nodes});
  item.arrivals = arrivals.view("arrivals", launch, {item.timeline.nodes});
  item.batch = batch;
  item.workers = scratch.extent(0);
  item.scratch_size = evidence_scratch(sizes, item.board_width, item.timeline.nodes);
  item.sources = sources.view("sources", launch, {batch});
  item.asked = asked.view("asked", launch, {batch});
  item.times = times.view("times", launch, {batch});
  item.given = given.view("given", launch, {batch, places.given});
  item.scratch = scratch.view("scratch", launch, {item.workers, item.scratch_size});
  item.candidates = candidates.view("candidates", launch, {batch, places.pool()});
  item.pairs = pairs.view("pairs", launch, {batch, places.pool(), item.pair_width()});
  item.own = float_records<SourceEvidence>(own, "own", launch, batch, 1);
  item.tokens = float_records<Token>(tokens, "tokens", launch, batch, places.ties);
  item.token_keys = reinterpret_cast<TokenKey*>(token_keys.view("token_keys", launch, {batch, places.ties, 3}));
  if (item.succession.seeds) {
    item.successions = float_records<Succession>(successions, "successions", launch, batch, places.pool());
    item.seeds = float_records<SeedActivities>(seeds, "seeds", launch, batch, 1);
  }
  if (visits) {
    const auto& [visitors, visiting, visit_times] = *visits;
    item.visitors = visitors.view(launch);
    item.visiting = visiting.view("visiting", launch, {batch});
    item.visit_times = visit_times.view("visit_times", launch, {batch});
  }

  require(item.workers > 0 && item.target_count > 0, "evidence needs a worker and a target");
  require_each(launch, item.target_count, "a target lies outside its tables", [&](int64_t i) {
    const Target& target = item.targets[i];
    return lies_within(target.branches, branches) && lies_within(target.boards, board_count) &&
           lies_within(target.candidates, item.timeline.nodes) && target.first_arc >= 0 && target.last_arc >= 0 &&
           (target.branches.size() == 0 || item.trie[target.branches.begin].depth == 1);
  });
  require_each(launch, branches, "the trie is not a tree, depth first", [&](int64_t i) {
    const Branch branch = item.trie[i];
    const int32_t deepest = std::min(item.limits.depth, i ? item.trie[i - 1].depth + 1 : 1);
    return branch.depth >= 1 && branch.depth <= deepest && branch.path < item.limits.paths && branch.budget >= 0 &&
           branch.kept >= 0;
  });
  for_each(item, std::min(item.workers, batch), 1, launch);
}

void compress(const Launch& launch, Floats scales, Floats values) {
  const int64_t width = scales.size(), rows = values.extent(0);
  require(width <= INT32_MAX, "the rows are too wide");
  const Compress item{{},
                      scales.view("scales", launch, {width}),
                      static_cast<int32_t>(width),
                      values.view("values", launch, {rows, width})};
  for_each(item, rows, 1024, launch);
}

}  // namespace

void bind_evidence(py::module_& module) {
  define(module, "evidence_scratch", evidence_scratch);
  define(module, "evidence", evidence);
  define(module, "compress", compress);
}

}  // namespace dhgeep
