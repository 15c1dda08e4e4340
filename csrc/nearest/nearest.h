// The distances of listed pairs, and the highest scores of a row.
#pragma once

#include "common/team.h"

namespace dhgeep {

// affinities: equation 1. A pair's value does not depend on the rest of the batch.
struct Affinities : Team {
  static constexpr int64_t kLookahead = 4;
  int64_t table_rows, dim, width;
  const float* queries;  // [batch, dim]
  const float* table;    // [table_rows, dim]
  const int32_t* rows;   // [batch, width]; one outside the table gives -inf
  float* out;            // [batch, width]

  template <int kPack = 1>
  HOST_DEVICE void operator()(int64_t item, Packs<kPack> packs = {}) const {
    const int32_t* row = rows + item * width;
    const auto real = [&](int64_t k) { return k < width && row[k] >= 0 && row[k] < table_rows; };
    for (int64_t k = 0; k < width; ++k) {
      if (real(k + kLookahead)) prefetch_row(table + row[k + kLookahead] * dim, dim);
      const float distance =
          real(k) ? squared_distance(packs, queries + item * dim, table + row[k] * dim, dim) : INFINITY;
      if (leads()) out[item * width + k] = -distance;
    }
  }
};

// top_columns: highest first, and of equal scores the earlier column. Nearly every score is below the k-th best so far,
// so the team dismisses whole runs by one comparison, and its leader keeps a heap of the rest.
template <bool kTimed>
struct TopColumns : Team {
  static constexpr int32_t kRun = 64;
  int32_t width, k;                      // k > 0
  const float* scores;                   // [rows, width]
  int32_t* columns;                      // [rows, k]; -1 once only -inf is left
  const int64_t *after, *until, *times;  // if timed, a column counts for the rows with after < time <= until

  HOST_DEVICE void operator()(int64_t row) const {
    const float* score = scores + row * width;
    const int64_t time = kTimed ? times[row] : 0;
    const auto counts = [&](int64_t c) { return !kTimed || ((after[c] < time) & (time <= until[c])); };
    Heap heap{score, columns + row * k, 0};
    float bar = -INFINITY;
    for (int64_t begin = 0; begin < width; begin += kRun) {
      const int64_t end = lesser<int64_t>(width, begin + kRun);
      if (end - begin == kRun) {
        int32_t above = 0;
        for (int64_t c = member(); c < kRun; c += kMembers) above += (score[begin + c] > bar) & counts(begin + c);
        if (total(above) == 0) continue;
      }
      for (int64_t c = begin; c < end && leads(); ++c) {
        if (!((score[c] > bar) & counts(c))) continue;
        heap.size < k ? heap.push(c) : heap.replace_worst(c);
        if (heap.size == k) bar = score[heap.columns[0]];
      }
      bar = from(0, bar);
    }
    if (!leads()) return;
    for (int32_t place = heap.size; place < k; ++place) heap.columns[place] = -1;
    heap.sort();
  }

 private:
  // The worst column is on top. The standard library's heap does not compile for a GPU.
  struct Heap {
    const float* score;
    int32_t* columns;
    int32_t size;

    HOST_DEVICE bool is_worse(int32_t a, int32_t b) const {
      return score[a] < score[b] || (score[a] == score[b] && a > b);
    }

    HOST_DEVICE void push(int32_t column) {
      int32_t place = size++;
      for (; place > 0 && is_worse(column, columns[(place - 1) / 2]); place = (place - 1) / 2)
        columns[place] = columns[(place - 1) / 2];
      columns[place] = column;
    }

    HOST_DEVICE void replace_worst(int32_t column) const {
      int64_t place = 0;
      for (int64_t child; (child = 2 * place + 1) < size; place = child) {
        child += child + 1 < size && is_worse(columns[child + 1], columns[child]);
        if (!is_worse(columns[child], column)) break;
        columns[place] = columns[child];
      }
      columns[place] = column;
    }

    HOST_DEVICE void sort() {
      while (size > 1) {
        const int32_t worst = columns[0];
        replace_worst(columns[--size]);
        columns[size] = worst;
      }
    }
  };
};

}  // namespace dhgeep
