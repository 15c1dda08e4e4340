// Ties: the index at one moment, with all events between two nodes summed into one entry, strongest first.
#pragma once

#include "index/index.h"

namespace dhgeep {

// A count of events, then the same count decayed at three time scales.
constexpr int kScales = 4;

struct Ties {
  int32_t* sizes;       // [rows]: a row's ties start where its entries do in the index
  float* totals;        // [rows, kScales]
  int32_t* neighbours;  // [entries]
  float* weights;       // [entries, kScales]
};

}  // namespace dhgeep
