// Builds the timeline and the leaderboards, on the CPU.
#include <numeric>
#include <tuple>

#include "common/node_map.h"
#include "common/random.h"
#include "timeline/arrays.h"

namespace dhgeep {
namespace {

constexpr int32_t kNever = INT32_MAX;

// An arc's edges: sources, targets, times, and the numbers of the first nodes of both types.
using ArcEdges = std::tuple<Ints, Ints, std::optional<Longs>, int32_t, int32_t>;

// Calls visit(arc, edge id, source, target, time), arc after arc.
template <class Visit>
void for_edges(const Launch& launch, const std::vector<ArcEdges>& arcs, int64_t nodes, int64_t neighbours,
               const Visit& visit) {
  require(!launch.on_gpu(), "the timeline is built on the CPU");
  for (size_t arc = 0; arc < arcs.size(); ++arc) {
    const auto& [sources, targets, times, first_source, first_target] = arcs[arc];
    const int64_t edges = sources.size();
    const int32_t *source = sources.view("sources", launch, {edges}),
                  *target = targets.view("targets", launch, {edges});
    const int64_t* time = view_if_given(times, "times", launch, {edges});
    for (int64_t e = 0; e < edges; ++e) {
      const int64_t from = int64_t{first_source} + source[e], to = int64_t{first_target} + target[e];
      require(from >= 0 && from < nodes && to >= 0 && to < neighbours, "an edge has no such node");
      visit(static_cast<int32_t>(arc), static_cast<int32_t>(e), from, static_cast<int32_t>(to),
            time ? time[e] : kStatic);
    }
  }
}

// Each node's rows and entries, as [nodes, 2] that starts as zeros.
void count_rows(const Launch& launch, const std::vector<ArcEdges>& arcs, Ints counts) {
  const int64_t nodes = counts.extent(0);
  int32_t* count = counts.view("counts", launch, {nodes, 2});
  std::vector<int32_t> last_arc(nodes, -1);
  for_edges(launch, arcs, nodes, INT32_MAX, [&](int32_t arc, int32_t, int64_t node, int32_t, int64_t) {
    count[2 * node] += std::exchange(last_arc[node], arc) != arc;
    ++count[2 * node + 1];
  });
}

using HostMap = NodeMapOf<TeamOf<OneThread>>;

// A map that owns its memory.
class GrowingMap {
 public:
  HostMap fresh(int64_t most) {
    Arena needed{nullptr, 0};
    HostMap{needed, most};
    if (memory_.size() < static_cast<size_t>(needed.used)) memory_.resize(needed.used);
    Arena arena{memory_.data(), 0};
    HostMap map(arena, most);
    map.reset(most);
    return map;
  }

 private:
  std::vector<int32_t> memory_;
};

// A decayed count that events are added to, in the order of time. In double, since a hub adds millions.
struct RunningSums {
  double at[kScales] = {};
  int64_t last = kStatic;

  void add(const Decay& decay, int64_t time) {
    const Sums left = decay.left(last, time);
    for (int s = 0; s < kScales; ++s) at[s] = at[s] * left.at[s] + 1;
    last = time;
  }

  Sums rounded() const {
    Sums sums;
    std::copy(at, at + kScales, sums.at);
    return sums;
  }
};

// Sorts and sums the entries of one node after another.
class NodeBuilder {
 public:
  NodeBuilder(const Timeline& timeline, const int64_t* salts, const int64_t* neighbour_salts, int64_t neighbours)
      : timeline_(timeline),
        salts_(salts),
        neighbour_salts_(neighbour_salts),
        neighbours_(neighbours),
        ties_(const_cast<TieEntry*>(timeline.ties)),
        row_sums_(const_cast<Sums*>(timeline.row_sums)),
        details_(const_cast<Detail*>(timeline.details)),
        moments_(const_cast<Moment*>(timeline.moments)) {}

  void build(int32_t node) {
    const Span all = timeline_.row(node, kAnyArc);
    const int32_t first_row = timeline_.node_rows[node], end_row = timeline_.node_rows[node + 1];
    order_.clear();
    for (int32_t slot = all.begin; slot < all.end; ++slot) {
      const int32_t neighbour = ties_[slot].neighbour;
      const uint64_t hash = scramble(scramble(salts_[node]) + neighbour_salts_[neighbour]);
      order_.push_back({ties_[slot].time, static_cast<uint32_t>(hash), neighbour, details_[slot].edge_id, 0});
    }
    for (int32_t r = first_row; r < end_row; ++r) {
      const Span row{timeline_.rows[r].begin, timeline_.rows[r + 1].begin};
      Key* keys = order_.data() + (row.begin - all.begin);
      sort(keys, keys + row.size());
      sum_row(row, timeline_.rows[r].arc, keys);
    }
    if (end_row - first_row > 1) sort(order_.data(), order_.data() + order_.size());
    sum_node(all);
  }

 private:
  struct Key {
    int64_t time;
    uint32_t hash;
    int32_t neighbour, edge_id, slot;

    bool operator<(const Key& b) const {
      return std::tie(time, hash, neighbour, slot, edge_id) < std::tie(b.time, b.hash, b.neighbour, b.slot, b.edge_id);
    }
  };

  struct Tie {
    RunningSums sums;
    int64_t first;
    int32_t slot;
  };

  static void sort(Key* begin, Key* end) {
    if (!std::is_sorted(begin, end)) std::sort(begin, end);
  }

  void sum_row(Span row, int32_t arc, Key* keys) {
    const Decay& decay = timeline_.decay;
    HostMap map = map_.fresh(std::min<int64_t>(row.size(), neighbours_));
    RunningSums total;
    seen_.clear();
    for (int32_t slot = row.begin; slot < row.end; ++slot) {
      Key& key = keys[slot - row.begin];
      key.slot = slot;
      const size_t number = map.add(key.neighbour);
      float gap = 0;
      if (number == seen_.size()) {
        seen_.push_back({{}, key.time, slot});
      } else {
        const int32_t earlier = std::exchange(seen_[number].slot, slot);
        ties_[earlier].recurs = slot;
        gap = ties_[earlier].time < key.time ? decay.age(ties_[earlier].time, key.time) : details_[earlier].gap;
      }
      Tie& tie = seen_[number];
      tie.sums.add(decay, key.time);
      total.add(decay, key.time);
      ties_[slot] = {key.time, key.neighbour, kNever, tie.sums.rounded()};
      details_[slot] = {arc, key.edge_id, gap, decay.age(tie.first, key.time)};
      row_sums_[slot] = total.rounded();
      row_sums_[slot].at[0] = map.size();
    }
  }

  void sum_node(Span all) {
    positions_.resize(all.size());
    for (int32_t i = 0; i < all.size(); ++i) positions_[order_[i].slot - all.begin] = all.begin + i;
    RunningSums total;
    for (int32_t begin = 0, end = 0; begin < all.size(); begin = end) {
      const int64_t time = order_[begin].time;
      for (; end < all.size() && order_[end].time == time; ++end)
        if (time != kStatic) total.add(timeline_.decay, time);
      for (int32_t i = begin; i < end; ++i) {
        const int32_t slot = order_[i].slot, next = ties_[slot].recurs;
        moments_[all.begin + i] = {time, slot, next == kNever ? kNever : positions_[next - all.begin], total.rounded()};
      }
    }
  }

  const Timeline& timeline_;
  const int64_t *salts_, *neighbour_salts_;
  int64_t neighbours_;
  TieEntry* ties_;
  Sums* row_sums_;
  Detail* details_;
  Moment* moments_;
  GrowingMap map_;
  std::vector<Key> order_;
  std::vector<Tie> seen_;
  std::vector<int32_t> positions_;
};

// Fills all but `node_rows`. That and `node_starts` are the running sums of count_rows; salts are the ids' hashes.
// The neighbours may be other nodes than the timeline's own.
void build_timeline(const Launch& launch, const std::vector<ArcEdges>& arcs, Ints node_starts, Longs salts,
                    Longs neighbour_salts, const TimelineArrays& arrays) {
  const Timeline timeline = arrays.view(launch);
  const int32_t nodes = timeline.nodes;
  const int32_t* start = node_starts.view("node_starts", launch, {nodes + int64_t{1}});
  const int64_t* salt = salts.view("salts", launch, {nodes});
  const int64_t* neighbour_salt = neighbour_salts.view("neighbour_salts", launch, {kAny});
  const int32_t* node_rows = timeline.node_rows;
  require(start[0] == 0 && std::is_sorted(start, start + nodes + 1) && start[nodes] == arrays.ties.extent(0) &&
              node_rows[0] == 0 && std::is_sorted(node_rows, node_rows + nodes + 1) &&
              node_rows[nodes] + int64_t{1} == arrays.rows.extent(0),
          "the counts do not fit the timeline");

  struct Cursor {
    int32_t slot, row, arc;
  };
  std::vector<Cursor> cursors(nodes);
  for (int32_t node = 0; node < nodes; ++node) cursors[node] = {start[node], node_rows[node], -1};
  Row* rows = const_cast<Row*>(timeline.rows);
  for_edges(launch, arcs, nodes, neighbour_salts.size(),
            [&](int32_t arc, int32_t edge_id, int64_t node, int32_t neighbour, int64_t time) {
              Cursor& next = cursors[node];
              const bool is_new_row = std::exchange(next.arc, arc) != arc;
              require(next.slot < start[node + 1] && next.row + is_new_row <= node_rows[node + 1],
                      "the counts are too low");
              if (is_new_row) rows[next.row++] = {arc, next.slot};
              const_cast<Detail*>(timeline.details)[next.slot].edge_id = edge_id;
              const_cast<TieEntry*>(timeline.ties)[next.slot++] = {time, neighbour, kNever, {}};
            });
  for (int32_t node = 0; node < nodes; ++node)
    require(cursors[node].slot == start[node + 1] && cursors[node].row == node_rows[node + 1],
            "the counts are too high");
  rows[node_rows[nodes]] = {0, start[nodes]};

  for_pieces(nodes, 256, launch, [&](int64_t begin, int64_t end) {
    NodeBuilder builder(timeline, salt, neighbour_salt, neighbour_salts.size());
    for (int64_t node = begin; node < end; ++node) builder.build(static_cast<int32_t>(node));
  });
}

// Row i of `boards` gets the most popular nodes of the first ends[i] events, by their shares of the three decayed
// counts; -1 pads. The events are in the order of time. Between events, twice as many leaders stay in the running.
void build_boards(const Launch& launch, Ints nodes, Longs times, Longs ends, Longs salts, HalfLives half_lives,
                  Ints boards) {
  require(!launch.on_gpu(), "leaderboards are built on the CPU");
  const Decay decay = decay_of(half_lives);
  const int64_t events = nodes.size(), count = ends.size();
  const size_t places = boards.extent(1);
  const int32_t* node = nodes.view("nodes", launch, {events});
  const int64_t *time = times.view("times", launch, {events}), *end = ends.view("ends", launch, {count});
  const int64_t* salt = salts.view("salts", launch, {kAny});
  int32_t* board = boards.view("boards", launch, {count, kAny});

  struct Contender {
    float score;
    int32_t number;
  };
  struct State {
    RunningSums sums;
    int32_t node;
    bool is_contender;
  };
  GrowingMap memory;
  HostMap map = memory.fresh(std::min(events, salts.size()));
  std::vector<State> states;
  std::vector<Contender> contenders;
  RunningSums total;
  const auto ahead = [&](const Contender& a, const Contender& b) {
    if (a.score != b.score) return a.score > b.score;
    const int32_t one = states[a.number].node, other = states[b.number].node;
    return std::pair(salt[one], one) < std::pair(salt[other], other);
  };
  for (int64_t b = 0, e = 0; b < count; ++b, board += places) {
    require(end[b] > e && end[b] <= events, "the ends must rise within the events");
    for (; e < end[b]; ++e) {
      require(node[e] >= 0 && node[e] < salts.size(), "an event has no such node");
      const int32_t number = map.add(node[e]);
      if (static_cast<size_t>(number) == states.size()) states.push_back({{}, node[e], false});
      states[number].sums.add(decay, time[e]);
      total.add(decay, time[e]);
      if (!std::exchange(states[number].is_contender, true)) contenders.push_back({0, number});
    }
    for (Contender& contender : contenders) {
      const RunningSums& own = states[contender.number].sums;
      const Sums now = own.rounded() * decay.left(own.last, total.last);
      contender.score = 0;
      for (int s = 1; s < kScales; ++s) contender.score += now.at[s] / static_cast<float>(total.at[s]);
    }
    const size_t kept = std::min(contenders.size(), 2 * places), listed = std::min(kept, places);
    std::nth_element(contenders.begin(), contenders.begin() + kept, contenders.end(), ahead);
    for (size_t i = kept; i < contenders.size(); ++i) states[contenders[i].number].is_contender = false;
    contenders.resize(kept);
    std::sort(contenders.begin(), contenders.end(), ahead);
    for (size_t i = 0; i < places; ++i) board[i] = i < listed ? states[contenders[i].number].node : -1;
  }
}

void window(const Launch& launch, const TimelineArrays& arrays, Ints nodes, Ints arcs, Longs after, Longs before,
            Ints spans) {
  const int64_t batch = nodes.size();
  const Window item{arrays.view(launch),
                    nodes.view("nodes", launch, {batch}),
                    arcs.view("arcs", launch, {batch}),
                    after.view("after", launch, {batch}),
                    before.view("before", launch, {batch}),
                    records<Span>(spans, "spans", launch, batch)};
  for_each(item, batch, 1024, launch);
}

void last_slot(const Launch& launch, const TimelineArrays& arrays, Ints nodes, Ints arcs, Longs before,
               const std::optional<Ints>& neighbours, Ints slots) {
  const int64_t batch = nodes.size();
  const LastSlot item{arrays.view(launch),
                      nodes.view("nodes", launch, {batch}),
                      arcs.view("arcs", launch, {batch}),
                      view_if_given(neighbours, "neighbours", launch, {batch}),
                      before.view("before", launch, {batch}),
                      slots.view("slots", launch, {batch})};
  for_each(item, batch, 1024, launch);
}

void latest(const Launch& launch, const TimelineArrays& arrays, Ints nodes, Longs before, Ints slots) {
  const int64_t batch = nodes.size();
  const Latest item{arrays.view(launch), nodes.view("nodes", launch, {batch}), before.view("before", launch, {batch}),
                    slots.extent(1), slots.view("slots", launch, {batch, kAny})};
  for_each(item, batch, 256, launch);
}

void tally(const Launch& launch, const TimelineArrays& arrays, Ints nodes, Ints arcs, Ints rows, Longs times,
           Ints counts, Longs ends) {
  const int64_t batch = nodes.size(), width = times.extent(1);
  const Tally item{arrays.view(launch),
                   nodes.view("nodes", launch, {batch}),
                   arcs.view("arcs", launch, {batch}),
                   rows.view("rows", launch, {batch}),
                   times.view("times", launch, {kAny, width}),
                   width,
                   counts.view("counts", launch, {batch, width}),
                   ends.view("ends", launch, {batch, 2})};
  require(width > 0, "times must have a column");
  require_each(launch, batch, "a row of times is out of range",
               [&](int64_t i) { return item.rows[i] >= 0 && item.rows[i] < times.extent(0); });
  for_each(item, batch, 256, launch);
}

}  // namespace

void bind_timeline(py::module_& module) {
  // Python keeps the tensors alive beside it.
  py::class_<TimelineArrays>(module, "Timeline").def(py::init<Ints, Ints, Ints, Ints, Ints, Ints, HalfLives>());
  define(module, "count_rows", count_rows);
  define(module, "build_timeline", build_timeline);
  define(module, "build_boards", build_boards);
  define(module, "window", window);
  define(module, "last_slot", last_slot);
  define(module, "latest", latest);
  define(module, "tally", tally);
}

}  // namespace dhgeep
