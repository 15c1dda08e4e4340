// The timeline as Python hands it over.
#pragma once

#include <array>

#include "common/array.h"
#include "timeline/timeline.h"

namespace dhgeep {

using HalfLives = std::array<double, kScales - 1>;  // in ticks, the shortest last

inline Decay decay_of(const HalfLives& half_lives) {
  Decay decay{1 / half_lives.back(), {}};
  for (int s = 1; s < kScales; ++s) {
    require(half_lives[s - 1] > 0, "a half-life must be positive");
    decay.rates.at[s] = static_cast<float>(std::log(2.0) * half_lives.back() / half_lives[s - 1]);
  }
  return decay;
}

// A table whose rows are records of several fields, held as int32 words.
template <class Record>
Record* records(const Ints& words, const char* name, const Launch& launch, int64_t count) {
  return reinterpret_cast<Record*>(words.view(name, launch, {count, sizeof(Record) / sizeof(int32_t)}));
}

struct TimelineArrays {
  Ints node_rows, rows, ties, row_sums, details, moments;
  HalfLives half_lives;

  Timeline view(const Launch& launch) const {
    const int64_t entries = ties.extent(0);
    require(node_rows.size() >= 1 && node_rows.size() - 1 <= INT32_MAX && rows.extent(0) >= 1, "rows are missing");
    return {node_rows.view("node_rows", launch, {kAny}),          records<Row>(rows, "rows", launch, kAny),
            records<TieEntry>(ties, "ties", launch, entries),     records<Sums>(row_sums, "row_sums", launch, entries),
            records<Detail>(details, "details", launch, entries), records<Moment>(moments, "moments", launch, entries),
            static_cast<int32_t>(node_rows.size() - 1),           decay_of(half_lives)};
  }
};

}  // namespace dhgeep
