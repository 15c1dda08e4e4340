// The mass of the past paths from a source to each node, per meta-path and time scale.
//
// A path's mass is the product of its ties' decayed counts: kScales plain, and kScales as shares of each row's total,
// which makes them the chances of a walk. No path passes through the source again.
//
// Sums are exact up to three bounds, which cap the cost of a query whatever the hubs: a hop starts from the `frontier`
// likeliest nodes, and reads at most `budget` entries, the latest of each node. Between a path's first hop and its
// last, it reads at most `transit` from one node, and no more than it keeps in all.
#pragma once

#include "common/node_map.h"
#include "evidence/source.h"

namespace dhgeep {

constexpr int kChannels = 2 * kScales;

// The meta-paths as a tree, depth first, so that a shared beginning is walked once.
struct Branch {
  int32_t depth;   // 1 at the source
  int32_t arc;     // or kAnyArc
  int32_t path;    // the meta-path that ends here, or -1
  int32_t budget;  // of its hop; at most that of the Limits
  int32_t kept;    // of the nodes that it reaches, to go on from; at most `frontier`
};

struct alignas(32) Mass {
  Sums counts, chances;

  // What decides which nodes are kept: the walk's chance, leaning to recent events.
  HOST_DEVICE float promise() const { return chances.at[0] + chances.at[1] + chances.at[2] + chances.at[3]; }
};

struct Limits {
  int32_t budget, frontier, transit, depth, paths;
  float smoothing;  // as in Timeline::scale
};

// Lists of nodes with their mass, in one piece of memory, since a GPU thread has little stack.
struct Lists {
  int32_t *nodes, *sizes;
  Mass* mass;
  int64_t room;

  HOST_DEVICE Lists(Arena& arena, int64_t lists, int64_t most)
      : nodes(arena.take<int32_t>(lists * (most + 1))),
        sizes(arena.take<int32_t>(lists)),
        mass(arena.take<Mass>(lists * (most + 1))),
        room(most + 1) {}

  struct List {
    int32_t* nodes;
    Mass* mass;
    int32_t& size;
  };

  HOST_DEVICE List operator[](int32_t list) const { return {nodes + list * room, mass + list * room, sizes[list]}; }
};

// Walks the trie from one source after another, in a worker's own memory.
class PathWalker : Team {
 public:
  using List = Lists::List;

  HOST_DEVICE PathWalker(Arena& arena, const Timeline& timeline, const Limits& limits)
      : timeline_(timeline),
        limits_(limits),
        map_(arena, lesser(limits.budget, timeline.nodes) + 1),
        frontiers_(arena, limits.depth, limits.frontier),
        ends_(arena, limits.paths + 1, lesser(limits.budget, timeline.nodes)),
        spans_(arena.take<Span>(limits.frontier)),
        thens_(arena.take<int64_t>(limits.frontier)),
        passed_(arena.take<Mass>(limits.frontier)),
        followed_(arena.take<Followed>(limits.budget + 1)),
        left_(arena.take<Sums>(limits.budget)),
        sizes_(arena.take<int32_t>(limits.frontier)),
        keys_(arena.take<int32_t>(limits.budget + 1)) {}

  // What a meta-path reached, in no particular order.
  HOST_DEVICE List end(int32_t path) const { return ends_[path]; }

  HOST_DEVICE void walk(const Branch* trie, int32_t branches, const Source& source, int64_t now) {
    share(limits_.paths, [&](int32_t path) { ends_[path].size = 0; });
    if (leads()) {
      const List start = frontiers_[0];
      start.size = 1;
      start.nodes[0] = source.self;
      start.mass[0] = {{{1, 1, 1, 1}}, {{1, 1, 1, 1}}};
    }
    sync();
    for (int32_t b = 0; b < branches; ++b) {
      const Branch branch = trie[b];
      const List reached = ends_[branch.path >= 0 ? branch.path : limits_.paths];
      const bool is_first = branch.depth == 1;
      hop(is_first ? source.timeline : timeline_, frontiers_[branch.depth - 1], branch, source.node,
          is_first ? source.now : now, reached);
      if (b + 1 < branches && trie[b + 1].depth > branch.depth) prune(reached, branch.kept, frontiers_[branch.depth]);
    }
  }

 private:
  static constexpr int kAhead = 4;  // rows

  struct Followed {
    int32_t slot, row;
  };

  HOST_DEVICE void hop(const Timeline& timeline, const List& from, const Branch& branch, int32_t source, int64_t now,
                       const List& to) {
    const int32_t rows = from.size, arc = branch.arc, budget = lesser(branch.budget, limits_.budget);
    // On the way through, a hub's older neighbours would not make the frontier.
    const int32_t longest =
        branch.path < 0 && branch.depth > 1 ? lesser(lesser(limits_.transit, branch.kept), budget) : budget;
    share(rows, [&](int32_t i) { timeline.prefetch_rows(from.nodes[i]); });
    share(rows, [&](int32_t i) {
      const Span row = spans_[i] = timeline.row(from.nodes[i], arc);
      if (row.size() == 0) return;
      prefetch(timeline.ties + row.end - 1);
      prefetch(arc == kAnyArc ? static_cast<const void*>(timeline.moments + row.end - 1)
                              : timeline.row_sums + row.end - 1);
    });
    int32_t part = 0;
    share(rows, [&](int32_t i) { part += sizes_[i] = lesser(weigh(timeline, i, from.mass[i], arc, now), longest); });
    const int32_t length = total(part) > budget ? fair_length(rows, budget) : budget;
    const int32_t count =
        arc == kAnyArc ? list_ties<true>(timeline, rows, length) : list_ties<false>(timeline, rows, length);
    add_up(timeline.ties, count, source, to);
  }

  // Cuts a row to its past, and notes what a tie of weight 1 passes on. Returns the row's length.
  HOST_DEVICE int32_t weigh(const Timeline& timeline, int32_t row, const Mass& mass, int32_t arc, int64_t now) const {
    const Past past = timeline.past(spans_[row], arc, now);
    spans_[row] = past.span;
    if (past.span.size() == 0) return 0;
    const Scale scale = timeline.scale(past, arc, now, limits_.smoothing);
    thens_[row] = scale.then;
    const auto normal = [](float x) { return x < 1e-15f ? 0 : lesser(x, 1e24f); };  // products stay normal numbers
    passed_[row] = {Sums::of([&](int s) { return normal(mass.counts.at[s] * scale.left.at[s]); }),
                    Sums::of([&](int s) { return normal(mass.chances.at[s] / scale.total.at[s]); })};
    return past.span.size();
  }

  // Lists the ties among each row's latest entries. One list of all suits a warp, and spares a CPU many branches.
  template <bool kAny>
  HOST_DEVICE int32_t list_ties(const Timeline& timeline, int32_t rows, int32_t length) const {
    const TieEntry* ties = timeline.ties;
    const Moment* moments = timeline.moments;
    Followed* listed = followed_;
    int32_t count = 0;
    for (int32_t row = 0; row < rows; ++row) {
      const int32_t end = spans_[row].end;
      if (!kAny && row + kAhead < rows)
        for (int32_t back = 2; back <= 8; back += 2)
          prefetch(ties + spans_[row + kAhead].end - lesser(back + 1, sizes_[row + kAhead]));
      in_step(lesser(sizes_[row], length), [&](int32_t back, bool active) {
        const int32_t position = end - 1 - back;
        const bool is_tie = active & ((kAny ? moments[position].recurs : ties[position].recurs) >= end);
        append(is_tie, Followed{kAny ? moments[position].slot : position, row}, listed, count);
      });
    }
    return count;
  }

  HOST_DEVICE void add_up(const TieEntry* ties, int32_t count, int32_t source, const List& to) const {
    const Decay decay = timeline_.decay;
    Followed* listed = followed_;
    int32_t* nodes = to.nodes;
    Mass* sums = to.mass;
    NodeMap map = map_;
    map.reset(lesser(count, timeline_.nodes) + 1);
    map.add(source, leads());  // takes number 0, whose mass is dropped below
    int32_t* numbers = keys_;
    in_step(count, [&](int32_t i, bool active) {
      const int32_t neighbour = ties[listed[i].slot].neighbour, number = map.add(neighbour, active);
      if (active) nodes[numbers[i] = number] = neighbour;
    });
    share(map.size(), [&](int32_t i) { sums[i] = Mass{}; });
    const Mass* passed = passed_;
    const int64_t* thens = thens_;
    Sums* left = left_;
    share(count, [&](int32_t i) { left[i] = decay.exponents(ties[listed[i].slot].time, thens[listed[i].row]); });
    float* flat = reinterpret_cast<float*>(left);  // so that the widest vectors take several ties at once
    share(count * kScales, [flat](int32_t i) { flat[i] = fade(flat[i]); });
    in_step(count, [&](int32_t i, bool active) {
      const Sums weight = ties[listed[i].slot].tie * left[i];
      const Mass each = passed[listed[i].row];
      Mass& sum = sums[numbers[i]];
      in_turn(active ? numbers[i] : -1, [&] {
        sum.counts.add(each.counts * weight);
        sum.chances.add(each.chances * weight);
      });
    });
    if (leads()) {
      to.size = map.size() - 1;
      nodes[0] = nodes[to.size];
      sums[0] = sums[to.size];
    }
    sync();
  }

  // The greatest length to which the budget allows the longest rows to be read.
  HOST_DEVICE int32_t fair_length(int32_t rows, int32_t budget) const {
    int32_t fits = 0;
    for (int32_t too_long = budget + 1; too_long - fits > 1;) {
      const int32_t length = (fits + too_long) / 2;
      int32_t part = 0;
      share(rows, [&](int32_t i) { part += lesser(sizes_[i], length); });
      (total(part) <= budget ? fits : too_long) = length;
    }
    return fits;
  }

  HOST_DEVICE void prune(const List& reached, int32_t most, const List& frontier) const {
    share(reached.size, [&](int32_t i) { keys_[i] = rank_key(reached.mass[i].promise()); });
    const int32_t kept =
        take_highest(keys_, reached.size, lesser(most, limits_.frontier), [&](int32_t i, int32_t place) {
          frontier.nodes[place] = reached.nodes[i];
          frontier.mass[place] = reached.mass[i];
        });
    if (leads()) frontier.size = kept;
    sync();
  }

  const Timeline& timeline_;
  const Limits limits_;
  const NodeMap map_;
  const Lists frontiers_, ends_;  // the last of the ends is for hops at which no meta-path ends
  Span* spans_;                   // these three are for each row of a hop
  int64_t* thens_;
  Mass* passed_;
  Followed* followed_;  // and these for each of its ties
  Sums* left_;
  int32_t *sizes_, *keys_;
};

}  // namespace dhgeep
