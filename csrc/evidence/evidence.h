// evidence: for each query of a source, a target and a time, a pool of candidates and what speaks for each.
//
// A query reads only events strictly before its own time. Nothing that is said of a candidate depends on the other
// candidates or queries. All figures are >= 0, and ages are in units of the shortest half-life.
#pragma once

#include "evidence/paths.h"
#include "evidence/succession.h"

namespace dhgeep {

// Of a row or a node.
struct Activity {
  Sums counts;
  float last_age, first_age;
  float gap;    // between its last two times
  float other;  // as in Past
};

// One of the source's ties.
struct Token {
  Sums counts, shares;  // the latter of all the source's events
  float age, lifespan, gap;
  float later;  // the source's events since
  float is_target, is_reverse;
  float later_alike;  // those of the same arc
  float at_once;      // the source's events at the same time
};

struct TokenKey {
  int32_t place;  // of the candidate in the pool; -1 from the first spare token on
  int32_t arc, slot;
};

struct SourceEvidence {
  Activity along, all;  // along the target's first step, and over all relations
  Sums leaders;         // the popularity of the leaderboard's first kLeaders, to compare a candidate's with
  Sums leader;
};

struct Target {
  Span branches;                // in the trie
  int32_t first_arc, last_arc;  // the latter as seen from the candidate
  int32_t is_one_step;
  Span boards;      // its last step's leaderboards, by time
  Span candidates;  // the nodes of its last type
};

constexpr int kLeaders = 4;

struct Places {
  int32_t given, found;
  int32_t popular;        // of those found: for the leaderboard
  int32_t repeats;        // for what meta-path 0 reaches, where new partners would fill them
  int32_t ties, scanned;  // the most tokens, and the most entries read for them

  HOST_DEVICE int32_t pool() const { return given + found; }
};

struct Evidence : Team {
  static constexpr int kTeamsInBlock = 1;  // few workers still reach every multiprocessor

  Timeline timeline, visitors;
  const Target* targets;
  int32_t target_count;
  const Branch* trie;
  const int64_t* board_times;  // [boards]: of the last event that each has counted
  const int32_t* boards;       // [boards, board_width]
  int32_t board_width;
  const int64_t* arrival_times;  // [nodes]: within each type, the rising times of nodes' first events
  const int32_t* arrivals;       // [nodes]: those nodes
  Limits limits;
  Places places;
  SuccessionLimits succession;  // without seeds, there is none
  int64_t batch, workers, scratch_size;
  const int32_t *sources, *asked;  // [batch]: a node, and a place in `targets`
  const int64_t* times;            // [batch]
  const int32_t* visiting;         // [batch]: each source as a node of `visitors`; or null
  const int64_t* visit_times;      // [batch]: the time up to which that is read
  const int32_t* given;            // [batch, places.given]: candidates whether reached or not, or -1
  int32_t* scratch;                // [workers, scratch_size]
  int32_t* candidates;             // [batch, pool]: the given, the popular, the reached, then the newest nodes; -1 pads
  float* pairs;             // [batch, pool, pair_width]: a Mass for each meta-path, then two Activities as for a source
  SourceEvidence* own;      // [batch]
  Token* tokens;            // [batch, places.ties]: the latest ties that lead to a candidate
  TokenKey* token_keys;     // [batch, places.ties]
  Succession* successions;  // [batch, pool]: like `seeds`, only if there is succession
  SeedActivities* seeds;    // [batch]

  // One worker's memory.
  struct Scratch {
    PathWalker paths;
    SuccessionFinder successors;
    NodeMap map;  // numbers the source, and then every node that may enter the pool
    int32_t *nodes, *place, *keys, *numbers;
    float* promise;

    HOST_DEVICE static int64_t most_reached(const Evidence& e) {
      return int64_t{lesser(e.limits.budget, e.timeline.nodes)} * e.limits.paths + e.succession.most(e.timeline.nodes);
    }

    HOST_DEVICE static int64_t most(const Evidence& e) { return e.most_numbered(most_reached(e)); }

    HOST_DEVICE Scratch(Arena& arena, const Evidence& e)
        : paths(arena, e.timeline, e.limits),
          successors(arena, e.timeline, e.succession),
          map(arena, most(e)),
          nodes(arena.take<int32_t>(most(e))),
          place(arena.take<int32_t>(most(e))),
          keys(arena.take<int32_t>(most(e))),
          numbers(arena.take<int32_t>(most_reached(e))),
          promise(arena.take<float>(most(e))) {}
  };

  // The source, the nodes that a query has reached, and all others that it may offer to its pool.
  HOST_DEVICE int64_t most_numbered(int64_t reached) const {
    return 2 + lesser<int64_t>(reached + 2 * int64_t{places.pool()} + (places.found ? board_width : 0), timeline.nodes);
  }

  HOST_DEVICE int64_t pair_width() const { return limits.paths * kChannels + 2 * sizeof(Activity) / sizeof(float); }

  // Item i is a worker, which takes every `workers`-th query from the i-th on.
  HOST_DEVICE void operator()(int64_t worker) const {
    Arena arena{scratch + worker * scratch_size, 0};
    Scratch memory(arena, *this);
    for (int64_t query = worker; query < batch; query += workers) {
      const Target target = targets[asked[query] >= 0 && asked[query] < target_count ? asked[query] : 0];
      const int32_t node = sources[query] < 0 ? kStranger : sources[query];
      const Source source = visiting ? Source{visitors, visiting[query], visit_times[query], node}
                                     : Source{timeline, node, times[query], node};
      const Query q{query, source, times[query], target, board_at(target, times[query])};
      memory.paths.walk(trie + target.branches.begin, target.branches.size(), q.source, q.now);
      if (succession.seeds) find_successors(q, memory);
      fill_pool(q, memory);
      describe_pairs(q, memory);
      describe_source(q);
      list_ties(q, memory);
    }
  }

 private:
  struct Query {
    int64_t number;
    Source source;
    int64_t now;
    Target target;
    const int32_t* board;  // null before the first

    HOST_DEVICE bool admits(int32_t node) const {
      return node >= target.candidates.begin && node < target.candidates.end;
    }
  };

  struct Timed {
    int64_t time;
  };

  HOST_DEVICE static int32_t end_of_past(const int64_t* times, Span span, int64_t now) {
    return Timeline::before(reinterpret_cast<const Timed*>(times), span, now).end;
  }

  HOST_DEVICE const int32_t* board_at(const Target& target, int64_t now) const {
    const int32_t end = end_of_past(board_times, target.boards, now);
    return end > target.boards.begin ? boards + int64_t{end - 1} * board_width : nullptr;
  }

  // A longer target has no event to succeed.
  HOST_DEVICE void find_successors(const Query& q, Scratch& memory) const {
    const Span partners = q.target.is_one_step ? q.target.candidates : Span{0, 0};
    memory.successors.find(q.source, q.target.first_arc, partners, q.now, seeds[q.number]);
  }

  HOST_DEVICE void fill_pool(const Query& q, Scratch& memory) const {
    int32_t* pool = candidates + q.number * places.pool();
    const Successors& successors = memory.successors.found();
    int32_t ends = successors.size;
    for (int32_t path = 0; path < limits.paths; ++path) ends += memory.paths.end(path).size;
    const auto most = static_cast<int32_t>(most_numbered(ends));
    NodeMap map = memory.map;
    map.reset(most);
    share(most, [&](int32_t i) { memory.promise[i] = 0, memory.place[i] = -1; });
    map.add(q.source.node, leads());  // never its own candidate

    // Puts a node into the pool unless it is there. Members that call together must offer different nodes.
    int32_t size = 0;
    const auto offer = [&](int32_t node, bool active, int32_t room) {
      const int32_t number = map.add(node, active && q.admits(node));
      const bool is_new = number > 0 && memory.place[number] < 0;
      const int32_t place = Team::place(is_new, size);
      if (is_new && place < room) pool[place] = node, memory.place[number] = place;
      size = lesser(size, room);
      sync();
    };
    for (int32_t g = 0; g < places.given; ++g) {
      if (leads()) pool[g] = -1;
      offer(given[q.number * places.given + g], leads(), g + 1);
      size = g + 1;
    }
    const int32_t listed = q.board && places.found ? board_width : 0, popular = lesser(listed, places.popular);
    in_step(popular, [&](int32_t i, bool active) { offer(q.board[i], active, places.pool()); });

    // Numbered from here on: what meta-path 0 reaches, and then the rest.
    const int32_t first_repeat = map.size();
    int32_t first_new = first_repeat;
    int32_t* number = memory.numbers;
    const auto enlist = [&](const int32_t* nodes, const auto* sums, int32_t count) {
      in_step(count, [&](int32_t i, bool active) {
        const int32_t found = map.add(nodes[i], active && q.admits(nodes[i]));
        if (active) number[i] = found;
        if (found >= 0) memory.nodes[found] = nodes[i], memory.promise[found] += sums[i].promise();
      });
      number += count;
    };
    for (int32_t path = 0; path < limits.paths; ++path) {
      const Lists::List end = memory.paths.end(path);
      enlist(end.nodes, end.mass, end.size);
      if (path == 0) first_new = map.size();
    }
    enlist(successors.nodes, successors.sums, successors.size);
    const auto take_likeliest = [&](int32_t begin, int32_t end, int32_t room) {
      share(end - begin, [&](int32_t i) { memory.keys[i] = rank_key(memory.promise[begin + i]); });
      size += take_highest(memory.keys, end - begin, room, [&](int32_t i, int32_t place) {
        pool[size + place] = memory.nodes[begin + i];
        memory.place[begin + i] = size + place;
      });
    };
    const int32_t room = places.pool() - size, newcomers = map.size() - first_new;
    take_likeliest(first_repeat, first_new, room - lesser(newcomers, room - lesser(room, places.repeats)));
    take_likeliest(first_new, map.size(), places.pool() - size);

    if (size < places.pool()) {
      in_step(listed - popular, [&](int32_t i, bool active) { offer(q.board[popular + i], active, places.pool()); });
      const int32_t end = end_of_past(arrival_times, q.target.candidates, q.now);
      const int32_t newest = lesser(end - q.target.candidates.begin, places.pool() + 1);
      in_step(newest, [&](int32_t i, bool active) {
        offer(arrivals[end - 1 - i], active && size < places.pool(), places.pool());
      });
    }
    share(places.pool() - size, [&](int32_t i) { pool[size + i] = -1; });
    memory.map = map;
  }

  HOST_DEVICE static Activity activity(const Timeline& timeline, Span row, int32_t arc, int64_t now) {
    const Past past = timeline.past(row, arc, now);
    if (past.span.size() == 0) return {};
    const Decay& decay = timeline.decay;
    const Span rest{past.span.begin, past.span.end - 1};
    const int32_t earlier = (arc == kAnyArc ? Timeline::before(timeline.moments, rest, past.last)
                                            : Timeline::before(timeline.ties, rest, past.last))
                                .end;
    const float gap = earlier > rest.begin ? decay.age(timeline.time_at(earlier - 1, arc), past.last) : 0;
    return {timeline.total_at(past, arc, now), decay.age(past.last, now),
            decay.age(timeline.time_at(rest.begin, arc), now), gap, past.other};
  }

  HOST_DEVICE void prefetch_activity(int32_t node, int32_t arc) const {
    const Span row = timeline.row(node, arc);
    if (row.size() == 0) return;
    prefetch(timeline.ties + row.begin), prefetch(timeline.ties + row.end - 1),
        prefetch(timeline.row_sums + row.end - 1);
  }

  // Along an arc and over all relations, which for many nodes is the same.
  HOST_DEVICE static void activities(const Timeline& timeline, int32_t node, int32_t arc, int64_t now, Activity* both) {
    const Span row = timeline.row(node, arc), all = timeline.row(node, kAnyArc);
    both[0] = activity(timeline, row, arc, now);
    if (row.size() < all.size()) {
      both[1] = activity(timeline, all, kAnyArc, now);
    } else {
      both[1] = both[0];
      both[1].other = row.size() > 0 && timeline.ties[row.begin].time == kStatic ? row.size() : 0;
    }
  }

  HOST_DEVICE void describe_pairs(const Query& q, Scratch& memory) const {
    const int32_t* pool = candidates + q.number * places.pool();
    const int64_t width = pair_width();
    float* out = pairs + q.number * places.pool() * width;
    share(places.pool(), [&](int32_t place) { timeline.prefetch_rows(pool[place]); });
    share(places.pool(), [&](int32_t place) { prefetch_activity(pool[place], q.target.last_arc); });
    share(places.pool(), [&](int32_t place) {
      float* pair = out + place * width;
      for (int32_t path = 0; path < limits.paths; ++path) reinterpret_cast<Mass*>(pair)[path] = Mass{};
      activities(timeline, pool[place], q.target.last_arc, q.now,
                 reinterpret_cast<Activity*>(pair + limits.paths * kChannels));
    });
    const int32_t* number = memory.numbers;
    for (int32_t path = 0; path < limits.paths; ++path) {
      const Lists::List end = memory.paths.end(path);
      share(end.size, [&](int32_t i) {
        const int32_t place = number[i] < 0 ? -1 : memory.place[number[i]];
        if (place >= 0) reinterpret_cast<Mass*>(out + place * width)[path] = end.mass[i];
      });
      number += end.size;
    }
    if (!succession.seeds) return;
    Succession* own_successions = successions + q.number * places.pool();
    share(places.pool(), [&](int32_t place) { own_successions[place] = {}; });
    const Successors& successors = memory.successors.found();
    share(successors.size, [&](int32_t i) {
      const int32_t place = number[i] < 0 ? -1 : memory.place[number[i]];
      if (place >= 0) own_successions[place] = successors.sums[i];
    });
  }

  HOST_DEVICE void describe_source(const Query& q) const {
    if (!leads()) return;
    SourceEvidence& out = own[q.number];
    activities(q.source.timeline, q.source.self, q.target.first_arc, q.source.now, &out.along);
    out.leaders = out.leader = {};
    for (int32_t i = 0; q.board && i < lesser(kLeaders, board_width); ++i) {
      const Past past = timeline.past(q.board[i], q.target.last_arc, q.now);
      const Sums counts = timeline.total_at(past, q.target.last_arc, q.now);
      for (int s = 0; s < kScales; ++s) out.leaders.at[s] += counts.at[s];
      if (i == 0) out.leader = counts;
    }
  }

  HOST_DEVICE void list_ties(const Query& q, const Scratch& memory) const {
    const Timeline& history = q.source.timeline;
    Token* out = tokens + q.number * places.ties;
    TokenKey* keys = token_keys + q.number * places.ties;
    const Past past = history.past(q.source.self, kAnyArc, q.source.now);
    const Decay& decay = history.decay;
    const Scale scale = history.scale(past, kAnyArc, q.source.now, limits.smoothing);
    int32_t met = 0, listed = 0;  // ties to the candidates' type, and of those the ones to the pool
    in_step(places.ties ? lesser(past.span.size(), places.scanned) : 0, [&](int32_t back, bool active) {
      if (met >= places.ties) return;
      const Moment& moment = history.moments[past.span.end - 1 - back];
      const TieEntry& entry = history.ties[moment.slot];
      const bool is_tie = active && moment.recurs >= past.span.end && q.admits(entry.neighbour);
      const bool fits = place(is_tie, met) < places.ties;
      const int32_t number = is_tie && fits ? memory.map.find(entry.neighbour) : -1;
      const int32_t in_pool = number < 0 ? -1 : memory.place[number];
      const int32_t token = place(in_pool >= 0, listed);
      if (in_pool < 0) return;
      const Detail& detail = history.details[moment.slot];
      Sums shares = entry.tie * decay.left(entry.time, scale.then);
      for (int s = 0; s < kScales; ++s) shares.at[s] /= scale.total.at[s];
      const int32_t asked_arc = q.target.is_one_step ? q.target.first_arc : kAnyArc;
      const Span row = Timeline::before(history.ties, history.row(q.source.self, detail.arc), q.source.now);
      const Span since = Timeline::before(history.ties, Span{moment.slot, row.end}, entry.time + 1);
      const Standing standing = history.standing(past, past.span.end - 1 - back);
      out[token] = {entry.tie * decay.left(entry.time, q.source.now),
                    shares,
                    decay.age(entry.time, q.source.now),
                    detail.lifespan,
                    detail.gap,
                    standing.later,
                    static_cast<float>(detail.arc == asked_arc),
                    static_cast<float>(detail.arc == (asked_arc ^ 1)),
                    static_cast<float>(row.end - since.end),
                    standing.at_once};
      keys[token] = {in_pool, detail.arc, moment.slot};
    });
    share(places.ties - listed, [&](int32_t i) { keys[listed + i] = {-1, 0, 0}; });
  }
};

// compress: x becomes log(1 + x * scale), with a scale for each column. Every row takes the same instructions, so
// that its rounding does not depend on its place in the batch.
struct Compress : Team {
  const float* scales;  // [width]
  int32_t width;
  float* values;  // [rows, width]

  HOST_DEVICE void operator()(int64_t row) const {
    float* __restrict value = values + row * width;
    const float* __restrict scale = scales;
    for (int32_t c = member(); c < width; c += kMembers) value[c] = logarithm(1 + lesser(value[c], 1e30f) * scale[c]);
  }
};

}  // namespace dhgeep
