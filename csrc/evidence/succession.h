// Succession: whom others met just before, with and just after the source's latest partners.
//
// The seeds are the source's latest ties to the candidates' type, of any relation. A seed's peers are the latest nodes
// that met it along the target. Around each such meeting, the peer's partners get a weight for the seed times one for
// their place. Distances count only the events strictly between two times, so those of one time weigh alike.
#pragma once

#include "common/node_map.h"
#include "evidence/source.h"

namespace dhgeep {

// Each has the weights of: the very last seed, the recent ones, all of them, and the peers who met them of late.
struct alignas(64) Succession {
  Sums just_after, after, before, at_once;

  HOST_DEVICE float promise() const {
    float sum = 0;
    for (int s = 0; s < kScales; ++s) sum += just_after.at[s] + after.at[s] + before.at[s] + at_once.at[s];
    return sum;
  }
};

// Means of logarithms, over the very last seeds or the recent ones. Sources keep to the popular or to the rare.
struct SeedActivity {
  Sums counts;
  float first_age;
  float idle;  // since the source met them, told apart down to a ten-thousandth of the shortest half-life
  float weight, peers;
};

struct SeedActivities {
  SeedActivity of[2];
};

struct SuccessionLimits {
  int32_t seeds, scanned;  // the most ties, and the most entries read to find them
  int32_t peers;           // entries read from the very last seed; earlier ones get down to a quarter as many
  int32_t reach;           // entries read before, at and after the time of a meeting

  HOST_DEVICE int64_t meetings() const { return int64_t{seeds} * peers; }
  HOST_DEVICE int64_t most(int64_t nodes) const { return lesser(meetings() * reach * 3, nodes); }
};

struct Successors {
  int32_t* nodes;
  Succession* sums;
  int32_t size;
};

// Works for one source after another, in a worker's own memory.
class SuccessionFinder : Team {
 public:
  HOST_DEVICE SuccessionFinder(Arena& arena, const Timeline& timeline, const SuccessionLimits& limits)
      : timeline_(timeline),
        limits_(limits),
        map_(arena, limits.most(timeline.nodes)),
        seeds_(arena.take<Seed>(limits.seeds)),
        meetings_(arena.take<Meeting>(limits.meetings() + 1)),
        found_{arena.take<int32_t>(limits.most(timeline.nodes)), arena.take<Succession>(limits.most(timeline.nodes)),
               0} {}

  HOST_DEVICE const Successors& found() const { return found_; }

  // `arc` leads from a source to one of the `candidates`.
  HOST_DEVICE void find(const Source& source, int32_t arc, Span candidates, int64_t now, SeedActivities& activity) {
    const int32_t seeds = list_seeds(source, candidates, arc ^ 1, now);
    share(2, [&](int32_t which) { activity.of[which] = describe(seeds, which, arc ^ 1, now); });
    const int32_t meetings = list_meetings(source, seeds, now);
    share(meetings, [&](int32_t i) { timeline_.prefetch_rows(meetings_[i].peer); });
    share(meetings, [&](int32_t i) { locate(meetings_[i], arc, now); });
    add_up(meetings);
  }

 private:
  struct Seed {
    Past past;         // along the arc from it to its peers
    float weights[2];  // as the very last, and as a recent one
    float age;
  };

  struct Meeting {
    Sums weights;
    int64_t time;
    int32_t peer;
    Span read, at_once;  // in the peer's row
  };

  HOST_DEVICE int32_t list_seeds(const Source& source, Span candidates, int32_t arc, int64_t now) const {
    const Timeline& own = source.timeline;
    const Past past = own.past(source.self, kAnyArc, source.now);
    int32_t count = 0;
    in_step(lesser(past.span.size(), limits_.scanned), [&](int32_t back, bool active) {
      if (count >= limits_.seeds) return;
      const int32_t position = past.span.end - 1 - back;
      const Moment& moment = own.moments[position];
      const int32_t node = own.ties[moment.slot].neighbour;
      const bool is_tie = active && moment.time != kStatic && moment.recurs >= past.span.end;
      const bool is_seed = is_tie && node >= candidates.begin && node < candidates.end;
      const int32_t number = place(is_seed, count);
      if (!is_seed || number >= limits_.seeds) return;
      const Standing standing = own.standing(past, position);
      const float last = fade(standing.later) / lesser<float>(standing.at_once, limits_.seeds);
      const float recent = fade(0.15f * standing.later) / 4;
      seeds_[number] = {timeline_.past(node, arc, now), {last, recent}, own.decay.age(moment.time, source.now)};
    });
    return lesser(count, limits_.seeds);
  }

  HOST_DEVICE SeedActivity describe(int32_t seeds, int32_t which, int32_t arc, int64_t now) const {
    const auto compressed = [](float x) { return logarithm(1 + lesser(x, 1e30f)); };
    SeedActivity mean{};
    for (int32_t i = 0; i < seeds; ++i) mean.weight += seeds_[i].weights[which];
    for (int32_t i = 0; i < seeds; ++i) {
      const Seed& seed = seeds_[i];
      const float part = seed.weights[which] / (mean.weight + 1e-9f);
      mean.idle += part * 0.3f * compressed(1e4f * seed.age);
      if (seed.past.span.size() == 0) continue;
      const Sums counts = timeline_.total_at(seed.past, arc, now);
      for (int s = 0; s < kScales; ++s) mean.counts.at[s] += part * compressed(counts.at[s]);
      mean.first_age += part * compressed(4 * timeline_.decay.age(timeline_.ties[seed.past.span.begin].time, now));
      mean.peers += part * compressed(seed.past.other);
    }
    return mean;
  }

  HOST_DEVICE int32_t list_meetings(const Source& source, int32_t seeds, int64_t now) const {
    int32_t count = 0;
    for (int32_t i = 0; i < seeds; ++i) {
      const Span span = seeds_[i].past.span;
      const float last = seeds_[i].weights[0], recent = seeds_[i].weights[1];
      const int32_t length = lesser<int32_t>(span.size(), limits_.peers * lesser(1.f, 0.25f + 2 * last));
      const float each = 1.f / (length + 4);  // a few peers say little
      in_step(length, [&](int32_t back, bool active) {
        const TieEntry& entry = timeline_.ties[span.end - 1 - back];
        const float left = timeline_.decay.left(entry.time, now).at[2];
        const Sums weights{{each * last, each * recent, each / limits_.seeds, each * (last + recent) * left}};
        const bool is_peer = active & (entry.recurs >= span.end) & (entry.neighbour != source.node);
        append(is_peer, Meeting{weights, entry.time, entry.neighbour, {}, {}}, meetings_, count);
      });
    }
    return count;
  }

  HOST_DEVICE void locate(Meeting& meeting, int32_t arc, int64_t now) const {
    const TieEntry* ties = timeline_.ties;
    const Span row = Timeline::before(ties, timeline_.row(meeting.peer, arc), now);
    const int32_t begin = past_of(ties, row, meeting.time).end;
    const bool is_alone = begin + 1 >= row.end || ties[begin + 1].time > meeting.time;
    const int32_t end = is_alone ? lesser(begin + 1, row.end) : past_of(ties, {begin, row.end}, meeting.time + 1).end;
    meeting.at_once = {begin, end};
    meeting.read = {begin - lesser(begin - row.begin, limits_.reach), end + lesser(row.end - end, limits_.reach)};
  }

  HOST_DEVICE void add_up(int32_t meetings) {
    const TieEntry* ties = timeline_.ties;
    const Successors found = found_;
    NodeMap map = map_;
    map.reset(lesser<int64_t>(int64_t{meetings} * limits_.reach * 3, timeline_.nodes));
    for (int32_t m = 0; m < meetings; ++m) {
      const Meeting meeting = meetings_[m];
      const Span at_once = meeting.at_once;
      const int32_t skipped = at_once.size() - lesser(at_once.size(), limits_.reach);
      const float spread = 1 / std::sqrt(1.f * at_once.size());  // any of a basket may be what led to the next
      in_step(meeting.read.size() - skipped, [&](int32_t i, bool active) {
        const int32_t slot = meeting.read.begin + i + (meeting.read.begin + i >= at_once.end - skipped) * skipped;
        const int32_t known = map.size(), number = map.add(ties[slot].neighbour, active);
        if (number >= known) found.nodes[number] = ties[slot].neighbour, found.sums[number] = {};
        sync();
        in_turn(number, [&] {
          const auto weighed = [&](float by) {
            return Sums::of([&](int s) { return meeting.weights.at[s] * spread * by; });
          };
          Succession& sum = found.sums[number];
          const int32_t side = (slot >= at_once.end) - (slot < at_once.begin);
          if (side == 0) return sum.at_once.add(weighed(1));
          int32_t nearest = slot;
          while (ties[nearest - side].time == ties[slot].time) nearest -= side;
          if (side < 0) return sum.before.add(weighed(fade(0.3f * (at_once.begin - 1 - nearest)) / 2));
          sum.just_after.add(weighed(fade(0.9f * (nearest - at_once.end))));
          sum.after.add(weighed(fade(0.1f * (nearest - at_once.end)) / 4));
        });
      });
    }
    found_.size = map.size();
  }

  const Timeline& timeline_;
  const SuccessionLimits limits_;
  const NodeMap map_;
  Seed* seeds_;
  Meeting* meetings_;
  Successors found_;
};

}  // namespace dhgeep
