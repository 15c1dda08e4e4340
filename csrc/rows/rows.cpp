#include "rows/rows.h"

#include <atomic>

#include "common/array.h"

namespace dhgeep {
namespace {

void initial_rows(const Launch& launch, int64_t first, float scale, uint64_t seed, Floats table) {
  const InitialRow item{first, table.extent(1), scale, seed, table.view("table", launch, {kAny, kAny})};
  for_each(item, table.extent(0), 1024, launch);
}

TouchedRows touched(const Launch& launch, const Longs& rows, const Floats& table) {
  return {{},
          table.extent(0),
          table.extent(1),
          rows.size(),
          rows.view("rows", launch, {kAny}),
          table.view("table", launch, {kAny, kAny})};
}

int64_t grain(const TouchedRows& rows) { return 1 + 32768 / (rows.dim + 8); }

void gather_rows(const Launch& launch, Longs rows, Floats table, Floats block) {
  const TouchedRows in = touched(launch, rows, table);
  for_each(GatherRow{in, block.view("block", launch, {in.count, in.dim})}, in.count, grain(in), launch);
}

void adam_rows(const Launch& launch, Longs rows, Floats grads, Floats pace, float beta1, float beta2, float epsilon,
               Floats table, Floats moments) {
  const TouchedRows in = touched(launch, rows, table);
  const AdamRow item{in,
                     grads.view("grads", launch, {in.count, in.dim}),
                     reinterpret_cast<const Pace*>(pace.view("pace", launch, {2})),
                     beta1,
                     beta2,
                     epsilon,
                     moments.view("moments", launch, {in.table_rows, 2, in.dim}),
                     launch.in_warps() ? (in.dim + AdamRow::kWarpColumns - 1) / AdamRow::kWarpColumns : 1};
  for_each(item, in.count * item.parts, grain(in), launch);
}

// A set of nodes that knows each member's rank in it: a bitmap with running counts.
struct RankedSet {
  const uint64_t* words;
  const int32_t* earlier;
  int32_t* ids;

  void operator()(int64_t i) const {
    const int32_t id = ids[i];
    if (id >= 0) ids[i] = earlier[id / 64] + __builtin_popcountll(words[id / 64] & ((1ull << id % 64) - 1));
  }
};

// Lists the distinct nodes of `arrays` in rising order, and rewrites each as its place in that list.
// Negative entries stay. Returns the length of the list.
int64_t localise(const Launch& launch, std::vector<Ints> arrays, int64_t nodes, Longs rows) {
  require(!launch.on_gpu() && nodes >= 0 && nodes <= INT32_MAX, "localise takes int32 nodes on the CPU");
  // Each thread marks a bitmap of its own, if that is less work than the marking.
  int64_t total = 0;
  for (const Ints& array : arrays) total += array.size();
  const int64_t length = nodes / 64 + 1, parts = std::clamp<int64_t>(total / (length + 8192), 1, launch.threads);
  std::vector<uint64_t> words(length * parts);
  std::vector<const int32_t*> data;
  for (const Ints& array : arrays) data.push_back(array.flat("ids", launch));
  std::atomic<bool> in_range = true;
  for_pieces(parts, 1, launch, [&](int64_t part, int64_t) {
    uint64_t* own = words.data() + part * length;
    for (size_t a = 0; a < arrays.size(); ++a)
      for (int64_t i = arrays[a].size() * part / parts, end = arrays[a].size() * (part + 1) / parts; i < end; ++i) {
        const int32_t id = data[a][i];
        if (id < 0) continue;
        if (id >= nodes) return void(in_range = false);
        own[id >> 6] |= 1ull << (id & 63);
      }
  });
  require(in_range, "a node is out of range");
  for (int64_t part = 1; part < parts; ++part)
    for (int64_t word = 0; word < length; ++word) words[word] |= words[part * length + word];
  words.resize(length);
  int64_t* out = rows.view("rows", launch, {kAny});
  std::vector<int32_t> earlier(words.size());
  int32_t count = 0;
  for (size_t word = 0; word < words.size(); ++word) {
    earlier[word] = count;
    for (uint64_t bits = words[word]; bits; bits &= bits - 1) {
      require(count < rows.size(), "rows is too short");
      out[count++] = word * 64 + __builtin_ctzll(bits);
    }
  }
  for (const Ints& array : arrays) {
    const RankedSet rename{words.data(), earlier.data(), array.flat("ids", launch)};
    for_pieces(array.size(), 16384, launch, [&](int64_t begin, int64_t end) { for_range(rename, begin, end); });
  }
  return count;
}

}  // namespace

void bind_rows(py::module_& module) {
  define(module, "initial_rows", initial_rows);
  define(module, "gather_rows", gather_rows);
  define(module, "adam_rows", adam_rows);
  define(module, "localise", localise);
}

}  // namespace dhgeep
