// Running means of a number on the events, beside the timeline's `ties`. Built on the CPU.
#include <limits>

#include "timeline/arrays.h"

namespace dhgeep {
namespace {

constexpr float kNone = std::numeric_limits<float>::quiet_NaN();

// As of the end of an entry's time, and NaN while there has been no value.
struct ValueSums {
  float tie_latest, tie_mean;  // "latest" is the mean at the last time that had a value
  float row_latest, row_recent, row_mean;
  float row_count;  // of the values; 0 without any
};

// The values of one time are added up first, in whole numbers, so that their order changes nothing.
class RunningMean {
 public:
  void add(float value) {
    if (std::isfinite(value)) at_once_ += std::llround(std::clamp(value, -kLargest, kLargest) * kUnits), ++arrived_;
  }

  void end_time() {
    if (arrived_ == 0) return;
    const double sum = at_once_ / kUnits, kept = std::pow(kKept, arrived_);
    latest = static_cast<float>(sum / arrived_);
    recent = count ? static_cast<float>(recent * kept + latest * (1 - kept)) : latest;
    count += arrived_;
    mean = static_cast<float>((sum_ += sum) / count);
    at_once_ = arrived_ = 0;
  }

  float latest = kNone, recent = kNone, mean = kNone;
  int64_t count = 0;

 private:
  static constexpr double kUnits = 1 << 24, kKept = 0.85;  // of the recent mean, by each value
  static constexpr float kLargest = 16;
  int64_t at_once_ = 0, arrived_ = 0;
  double sum_ = 0;
};

// `values` has one for each entry, within +-16; NaN for none.
void sum_values(const Launch& launch, const TimelineArrays& arrays, Floats values, Floats sums) {
  require(!launch.on_gpu(), "values are summed on the CPU");
  const Timeline timeline = arrays.view(launch);
  const int64_t entries = arrays.ties.extent(0), rows = arrays.rows.extent(0) - 1;
  const float* value = values.view("values", launch, {entries});
  auto* out = reinterpret_cast<ValueSums*>(sums.view("sums", launch, {entries, sizeof(ValueSums) / sizeof(float)}));
  const TieEntry* ties = timeline.ties;
  for_pieces(rows, 256, launch, [&](int64_t first_row, int64_t end_row) {
    std::vector<RunningMean> of_ties;
    std::vector<int32_t> numbers;  // of each entry's tie, which it hands on to the tie's next entry
    for (int64_t r = first_row; r < end_row; ++r) {
      const Span row{timeline.rows[r].begin, timeline.rows[r + 1].begin};
      RunningMean of_row;
      of_ties.clear();
      numbers.assign(row.size(), -1);
      for (int32_t begin = row.begin, end = begin; begin < row.end; begin = end) {
        for (; end < row.end && ties[end].time == ties[begin].time; ++end) {
          int32_t& number = numbers[end - row.begin];
          if (number < 0) number = static_cast<int32_t>(of_ties.size()), of_ties.emplace_back();
          if (ties[end].recurs < row.end) numbers[ties[end].recurs - row.begin] = number;
          of_ties[number].add(value[end]);
          of_row.add(value[end]);
        }
        of_row.end_time();
        for (int32_t slot = begin; slot < end; ++slot) {
          RunningMean& tie = of_ties[numbers[slot - row.begin]];
          tie.end_time();
          out[slot] = {tie.latest,    tie.mean,    of_row.latest,
                       of_row.recent, of_row.mean, static_cast<float>(of_row.count)};
        }
      }
    }
  });
}

}  // namespace

void bind_values(py::module_& module) { define(module, "sum_values", sum_values); }

}  // namespace dhgeep
