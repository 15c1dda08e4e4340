// Builds the index, and lists each node's latest events from it. Both run once per fit, on the CPU.
#include <numeric>
#include <tuple>

#include "common/random.h"
#include "index/arrays.h"

namespace dhgeep {
namespace {

// Fills one arc's share of the index: rows for `sources`, from entry `first_entry` on.
void build_arc(const Launch& launch, Ints sources, Ints targets, std::optional<Longs> times, int32_t first_target,
               int32_t first_entry, Ints row_starts, Longs entries) {
  require(!launch.on_gpu(), "the index is built on the CPU");
  const int64_t edges = sources.size(), rows = row_starts.size() - 1;
  const int32_t* source = sources.view("sources", launch, {edges});
  const int32_t* target = targets.view("targets", launch, {edges});
  const int64_t* time = view_if_given(times, "times", launch, {edges});
  int32_t* start = row_starts.view("row_starts", launch, {kAny});
  auto* entry = reinterpret_cast<Entry*>(entries.view("entries", launch, {kAny, 2}));
  require(rows >= 0 && first_entry >= 0 && first_entry + edges <= entries.extent(0), "the arc does not fit");

  require(first_target >= 0 && entries.extent(0) <= INT32_MAX, "the index is too large");

  std::fill(start, start + rows + 1, 0);
  start[0] = first_entry;
  for (int64_t e = 0; e < edges; ++e) {
    require(source[e] >= 0 && source[e] < rows && target[e] >= 0 && target[e] <= INT32_MAX - first_target,
            "an edge has no such node");
    ++start[source[e] + 1];
  }
  std::partial_sum(start, start + rows + 1, start);
  std::vector<int32_t> next(start, start + rows);
  for (int32_t e = 0; e < edges; ++e)
    entry[next[source[e]]++] = {time ? time[e] : kStatic, first_target + target[e], e};

  // Ties go by neighbour, so that the order of the user's rows changes nothing.
  const auto earlier = [](const Entry& a, const Entry& b) {
    return std::tie(a.time, a.neighbour, a.edge_id) < std::tie(b.time, b.neighbour, b.edge_id);
  };
  for_pieces(rows, 256, launch, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) std::sort(entry + start[row], entry + start[row + 1], earlier);
  });
}

// Writes the positions of node i's latest entries before `before` to slots[starts[i] : starts[i + 1]].
void latest_events(const Launch& launch, const IndexArrays& arrays, int64_t before, Longs starts, Ints slots) {
  require(!launch.on_gpu(), "events are listed on the CPU");
  const Index index = arrays.view(launch);
  const int64_t nodes = starts.size() - 1;
  const int64_t* start = starts.view("starts", launch, {kAny});
  require(nodes >= 0 && start[0] == 0 && std::is_sorted(start, start + nodes + 1), "starts must rise from 0");
  int32_t* out = slots.view("slots", launch, {start[nodes]});

  // Ties are broken by a hash, which favours no relation and no id.
  const auto later = [&](int32_t a, int32_t b) {
    return std::pair(index.entries[a].time, scramble(a)) > std::pair(index.entries[b].time, scramble(b));
  };
  for_pieces(nodes, 1024, launch, [&](int64_t begin, int64_t end) {
    std::vector<int32_t> events;
    for (int64_t node = begin; node < end; ++node) {
      events.clear();
      for (int64_t arc = 0; arc < index.arc_count; ++arc) {
        const Span past = index.past(index.row(arc, node), before);
        for (int32_t slot = past.begin; slot < past.end; ++slot) events.push_back(slot);
      }
      const size_t wanted = start[node + 1] - start[node];
      if (wanted < events.size()) std::partial_sort(events.begin(), events.begin() + wanted, events.end(), later);
      events.resize(wanted, -1);
      std::copy(events.begin(), events.end(), out + start[node]);
    }
  });
}

}  // namespace

void bind_index(py::module_& module) {
  py::class_<IndexArrays>(module, "Index")
      .def(py::init<Longs, Ints, Longs, std::vector<std::array<int64_t, 4>>>(), py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>(), py::keep_alive<1, 4>());
  define(module, "build_arc", build_arc);
  define(module, "latest_events", latest_events);
}

}  // namespace dhgeep
