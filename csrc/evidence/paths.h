// The mass of the past paths from a source to each node, per meta-path and time scale.
//
// A path's mass is the product of its ties' decayed counts: kScales plain, and kScales as shares of each row's total,
// which makes them the chances of a walk. No path passes through the source again.
//
// Sums are exact up to three bounds, which cap the cost of a query whatever the hubs: a hop starts from the `frontier`
// likeliest nodes, and reads at most `budget` entries, the latest of each node. Between a path's first hop and its
// last, it reads at most `transit` from one node.
#pragma once

#include "common/node_map.h"
#include "timeline/timeline.h"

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
  float channel[kChannels];

  // What decides which nodes are kept: the walk's chance, leaning to recent events.
  HOST_DEVICE float promise() const {
    return channel[kScales] + channel[kScales + 1] + channel[kScales + 2] + channel[kScales + 3];
  }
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
        map_(arena, limits.budget + 1),
        frontiers_(arena, limits.depth, limits.frontier),
        ends_(arena, limits.paths + 1, limits.budget),
        pasts_(arena.take<Past>(limits.frontier)),
        sizes_(arena.take<int32_t>(limits.frontier)),
        keys_(arena.take<int32_t>(limits.budget + 1)) {}

  // What a meta-path reached, latest first from each node of its last frontier.
  HOST_DEVICE List end(int32_t path) const { return ends_[path]; }

  HOST_DEVICE void walk(const Branch* trie, int32_t branches, int32_t source, int64_t now) {
    share(limits_.paths, [&](int32_t path) { ends_[path].size = 0; });
    if (leads()) {
      const List start = frontiers_[0];
      start.size = 1;
      start.nodes[0] = source;
      for (float& channel : start.mass[0].channel) channel = 1;
    }
    sync();
    for (int32_t b = 0; b < branches; ++b) {
      const Branch branch = trie[b];
      const List reached = ends_[branch.path >= 0 ? branch.path : limits_.paths];
      hop(frontiers_[branch.depth - 1], branch, source, now, reached);
      if (b + 1 < branches && trie[b + 1].depth > branch.depth) prune(reached, branch.kept, frontiers_[branch.depth]);
    }
  }

 private:
  static constexpr int kAhead = 4;  // rows

  HOST_DEVICE void hop(const List& from, const Branch& branch, int32_t source, int64_t now, const List& to) {
    const int32_t rows = from.size, arc = branch.arc, budget = lesser(branch.budget, limits_.budget);
    // On the way through, a hub's older neighbours would not make the frontier.
    const int32_t longest = branch.path < 0 && branch.depth > 1 ? lesser(limits_.transit, budget) : budget;
    share(rows, [&](int32_t i) { timeline_.prefetch_rows(from.nodes[i]); });
    share(rows, [&](int32_t i) {
      const Span row = pasts_[i].span = timeline_.row(from.nodes[i], arc);
      if (row.size() == 0) return;
      prefetch(timeline_.ties + row.end - 1);
      prefetch(arc == kAnyArc ? static_cast<const void*>(timeline_.moments + row.end - 1)
                              : timeline_.row_sums + row.end - 1);
    });
    int32_t part = 0;
    share(rows, [&](int32_t i) {
      pasts_[i] = timeline_.past(pasts_[i].span, arc, now);
      part += sizes_[i] = lesser(pasts_[i].span.size(), longest);
    });
    const int32_t wanted = total(part), most = lesser(wanted, budget);
    const int32_t length = wanted > budget ? fair_length(rows, budget) : budget;

    NodeMap map = map_;
    map.reset(most + 1);
    map.add(source, leads());  // takes number 0, whose mass is dropped below
    share(most + 1, [&](int32_t i) { to.mass[i] = Mass{}; });
    for (int32_t i = 0; i < rows; ++i) {
      if (i + kAhead < rows && arc != kAnyArc)
        for (int32_t back = 2; back < lesser(sizes_[i + kAhead], 16); back += 2)
          prefetch(timeline_.ties + pasts_[i + kAhead].span.end - 1 - back);
      if (arc == kAnyArc) {
        follow<true>(pasts_[i], lesser(sizes_[i], length), from.mass[i], now, map, to);
      } else {
        follow<false>(pasts_[i], lesser(sizes_[i], length), from.mass[i], now, map, to);
      }
    }
    if (leads()) {
      to.size = map.size() - 1;
      to.nodes[0] = to.nodes[to.size];
      to.mass[0] = to.mass[to.size];
    }
    sync();
  }

  // Adds the ties among a node's latest entries.
  template <bool kAny>
  HOST_DEVICE void follow(const Past& past, int32_t entries, Mass out, int64_t now, NodeMap& map,
                          const List& to) const {
    if (entries == 0) return;
    const Decay decay = timeline_.decay;
    const Scale scale = timeline_.scale(past, kAny ? kAnyArc : 0, now, limits_.smoothing);
    const int64_t then = scale.then;
    for (int s = 0; s < kScales; ++s) out.channel[s] *= scale.left.at[s], out.channel[kScales + s] /= scale.total.at[s];
    for (float& channel : out.channel) channel = channel < 1e-15f ? 0 : lesser(channel, 1e24f);  // clear of subnormals

    const int32_t end = past.span.end;
    const TieEntry* ties = timeline_.ties;
    const Moment* moments = timeline_.moments;
    int32_t* slots = keys_;
    int32_t count = 0;  // listed first, since a branch on which entries are ties could not be predicted
    in_step(entries, [&](int32_t back, bool active) {
      const int32_t position = end - 1 - back;
      const bool is_tie = active & ((kAny ? moments[position].recurs : ties[position].recurs) >= end);
      append(is_tie, kAny ? moments[position].slot : position, slots, count);
    });
    int64_t time = then;  // many events share theirs with the one before
    Sums left = {{1, 1, 1, 1}};
    in_step(count, [&](int32_t i, bool active) {
      const TieEntry& entry = ties[slots[i]];
      const int32_t number = map.add(entry.neighbour, active);
      if (!active) return;
      if (entry.time != time) left = decay.left(time = entry.time, then);
      const Sums weight = entry.tie * left;
      to.nodes[number] = entry.neighbour;
      float* sum = to.mass[number].channel;
#pragma omp simd
      for (int s = 0; s < kScales; ++s) {
        add(sum[s], out.channel[s] * weight.at[s]);
        add(sum[kScales + s], out.channel[kScales + s] * weight.at[s]);
      }
    });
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
  Past* pasts_;
  int32_t *sizes_, *keys_;
};

}  // namespace dhgeep
