// The timeline: each node's events with running decayed sums, so that any moment's state is one binary search away.
//
// An event has an entry at both its ends. A tie is a node, an arc and a neighbour; a row is a node and an arc, and
// exists only where there are events. A node's entries are contiguous, and listed twice: in `ties` by arc and time,
// and in `moments` by time alone. Entries of one time are ordered by a hash of their ids, never by the user's rows.
#pragma once

#include "common/team.h"
#include "index/index.h"

namespace dhgeep {

// A count of events, then the same count decayed at three half-lives.
constexpr int kScales = 4;

// In place of an arc: all of a node's events.
constexpr int32_t kAnyArc = -1;

struct alignas(16) Sums {
  float at[kScales];

  // Filled whole, as one vector: reading it after filling single scales would stall the processor.
  template <class Each>
  HOST_DEVICE static Sums of(const Each& each) {
    Sums sums;
#pragma omp simd
    for (int s = 0; s < kScales; ++s) sums.at[s] = each(s);
    return sums;
  }

  HOST_DEVICE Sums operator*(const Sums& other) const {
    return of([&](int s) { return at[s] * other.at[s]; });
  }

  // Adds `extra` to each decayed count.
  HOST_DEVICE Sums plus_decayed(const Sums& extra) const {
    return of([&](int s) { return at[s] + (s > 0) * extra.at[s]; });
  }

  HOST_DEVICE void add(const Sums part) {
#pragma omp simd
    for (int s = 0; s < kScales; ++s) at[s] += part.at[s];
  }
};

struct Decay {
  double per_tick;  // ages are in units of the shortest half-life
  Sums rates;

  HOST_DEVICE float age(int64_t time, int64_t now) const {
    return time == kStatic ? 0.f : static_cast<float>(static_cast<double>(now - time) * per_tick);
  }

  HOST_DEVICE Sums exponents(int64_t time, int64_t now) const {
    const float elapsed = age(time, now);
    return Sums::of([&](int s) { return rates.at[s] * elapsed; });
  }

  // What is left at `now` of an event's weight of 1.
  HOST_DEVICE Sums left(int64_t time, int64_t now) const {
    const Sums own = exponents(time, now);
    return Sums::of([&](int s) { return fade(own.at[s]); });
  }
};

// `recurs` is the position of the tie's next entry in the same list. A backward scan keeps an entry whose tie has
// not recurred yet, and so meets each tie once, with its whole past.
struct TieEntry {
  int64_t time;
  int32_t neighbour, recurs;
  Sums tie;
};

struct Moment {
  int64_t time;
  int32_t slot, recurs;  // its slot in `ties`
  Sums node;             // of the node's timed events, up to the end of this time
};

struct Detail {
  int32_t arc, edge_id;
  float gap, lifespan;  // since the tie's last earlier time, and since its first
};

struct Row {
  int32_t arc, begin;
};

// A row or a node, as it stood before some time.
struct Past {
  Span span;     // in `ties`; for kAnyArc, in `moments`
  int64_t last;  // the time of its last event
  Sums total;    // as of then; the first is the count of all its events
  float other;   // a row's distinct neighbours, or a node's static edges, which `total` does not decay
};

struct Scale {
  int64_t then;
  Sums left, total;  // what is left now of a weight of then, and the total then
};

// Of one of a node's events: how many of its events were later, and how many were at the same time.
struct Standing {
  float later, at_once;
};

struct Timeline {
  const int32_t* node_rows;  // [nodes + 1]
  const Row* rows;           // [rows + 1]
  const TieEntry* ties;
  const Sums* row_sums;  // beside `ties`: the row's distinct neighbours so far, then its decayed counts
  const Detail* details;
  const Moment* moments;
  int32_t nodes;
  Decay decay;

  HOST_DEVICE Span row(int32_t node, int32_t arc) const {
    if (node < 0 || node >= nodes) return {0, 0};
    int32_t first = node_rows[node];
    const int32_t end = node_rows[node + 1];
    if (arc == kAnyArc) return {rows[first].begin, rows[end].begin};
    for (int32_t left = end - first; left > 1; left -= left / 2)
      first += rows[first + left / 2].arc <= arc ? left / 2 : 0;
    return first < end && rows[first].arc == arc ? Span{rows[first].begin, rows[first + 1].begin} : Span{0, 0};
  }

  HOST_DEVICE void prefetch_rows(int32_t node) const {
    if (node >= 0 && node < nodes) prefetch(rows + node_rows[node]);
  }

  template <class Timed>
  HOST_DEVICE static Span before(const Timed* entries, Span row, int64_t now) {
    return row.size() == 0 || is_past(entries[row.end - 1].time, now) ? row : past_of(entries, row, now);
  }

  HOST_DEVICE Past past(Span row, int32_t arc, int64_t now) const {
    const Span span = arc == kAnyArc ? before(moments, row, now) : before(ties, row, now);
    if (span.size() == 0) return {span, kStatic, {}, 0};
    const int32_t last = span.end - 1;
    const Sums& sums = arc == kAnyArc ? moments[last].node : row_sums[last];
    const float count = span.size();
    return {span, time_at(last, arc), Sums::of([&](int s) {
              const float own = sums.at[s];
              return s > 0 ? own : count;
            }),
            arc == kAnyArc ? count - sums.at[0] : sums.at[0]};
  }

  HOST_DEVICE Past past(int32_t node, int32_t arc, int64_t now) const { return past(row(node, arc), arc, now); }

  HOST_DEVICE int64_t time_at(int32_t position, int32_t arc) const {
    return arc == kAnyArc ? moments[position].time : ties[position].time;
  }

  // Of a position in the `past` of a node's moments.
  HOST_DEVICE Standing standing(const Past& past, int32_t position) const {
    const Moment& moment = moments[position];
    const float by_then = moment.node.at[0] + past.other;
    return {past.total.at[0] - by_then, by_then - before(moments, Span{past.span.begin, position}, moment.time).size()};
  }

  // What the ties of a row or a node are shares of. They are weighed as of its last event, where the total is at least
  // 1, so that a long silence does not give 0 / 0. The `smoothing` events that are added to the total do not decay.
  HOST_DEVICE Scale scale(const Past& past, int32_t arc, int64_t now, float smoothing) const {
    const bool has_static = arc == kAnyArc && past.other > 0;
    const int64_t then = has_static ? now : past.last;
    const Sums left = decay.left(then, now), total = has_static ? total_at(past, arc, now) : past.total;
    return {then, left, total.plus_decayed(Sums::of([&](int s) { return smoothing / left.at[s]; }))};
  }

  // The total at a time not before the last event.
  HOST_DEVICE Sums total_at(const Past& past, int32_t arc, int64_t now) const {
    const float undecayed = arc == kAnyArc ? past.other : 0;
    return (past.total * decay.left(past.last, now)).plus_decayed(Sums::of([&](int) { return undecayed; }));
  }
};

// window: the slots of each node's events along an arc with after <= time < before. Static edges are in every window.
struct Window {
  Timeline timeline;
  const int32_t *nodes, *arcs;    // [batch]
  const int64_t *after, *before;  // [batch]
  Span* spans;                    // [batch]

  HOST_DEVICE void operator()(int64_t i) const {
    const Span row = arcs[i] < 0 ? Span{0, 0} : timeline.row(nodes[i], arcs[i]);
    const Span past = Timeline::before(timeline.ties, row, before[i]);
    const bool is_static = past.size() > 0 && timeline.ties[past.begin].time == kStatic;
    spans[i] = {is_static ? past.begin : past_of(timeline.ties, past, after[i]).end, past.end};
  }
};

// last_slot: of each node's last event along an arc before its time, or -1. With `neighbours`, it is the last one with
// that neighbour among the latest kScanned.
struct LastSlot {
  static constexpr int32_t kScanned = 4096;
  Timeline timeline;
  const int32_t *nodes, *arcs, *neighbours;  // [batch]
  const int64_t* before;                     // [batch]
  int32_t* slots;                            // [batch]

  HOST_DEVICE void operator()(int64_t i) const {
    const Span row = arcs[i] < 0 ? Span{0, 0} : timeline.row(nodes[i], arcs[i]);
    const Span past = Timeline::before(timeline.ties, row, before[i]);
    const int32_t first = past.end - lesser(past.size(), kScanned);
    int32_t slot = past.end - 1;
    while (neighbours && slot >= first && timeline.ties[slot].neighbour != neighbours[i]) --slot;
    slots[i] = slot >= first ? slot : -1;
  }
};

// latest: the slots of each node's latest events before its time, of any relation, the latest first; -1 pads.
struct Latest {
  Timeline timeline;
  const int32_t* nodes;   // [batch]
  const int64_t* before;  // [batch]
  int64_t width;
  int32_t* slots;  // [batch, width]

  HOST_DEVICE void operator()(int64_t i) const {
    const Span past = Timeline::before(timeline.moments, timeline.row(nodes[i], kAnyArc), before[i]);
    for (int64_t back = 0; back < width; ++back)
      slots[i * width + back] = back < past.size() ? timeline.moments[past.end - 1 - back].slot : -1;
  }
};

// tally: how many events each node has had along an arc, or along any, before each of a row of times. Also the times of
// the first and the last of those before the row's first time, or kStatic. Static edges are no events.
struct Tally {
  Timeline timeline;
  const int32_t *nodes, *arcs, *rows;  // [batch]
  const int64_t* times;                // [rows, width]; fastest where they fall along a row
  int64_t width;
  int32_t* counts;  // [batch, width]
  int64_t* ends;    // [batch, 2]

  template <class Timed>
  HOST_DEVICE void count(int64_t i, const Timed* entries, Span all) const {
    all.begin = Timeline::before(entries, all, kStatic + 1).end;
    const int64_t* own = times + rows[i] * width;
    Span past = Timeline::before(entries, all, own[0]);
    ends[2 * i] = past.size() ? entries[past.begin].time : kStatic;
    ends[2 * i + 1] = past.size() ? entries[past.end - 1].time : kStatic;
    for (int64_t place = 0; place < width; ++place) {
      past = Timeline::before(entries, place && own[place] > own[place - 1] ? all : past, own[place]);
      counts[i * width + place] = past.size();
    }
  }

  HOST_DEVICE void operator()(int64_t i) const {
    const Span all = timeline.row(nodes[i], arcs[i]);
    arcs[i] == kAnyArc ? count(i, timeline.moments, all) : count(i, timeline.ties, all);
  }
};

}  // namespace dhgeep
