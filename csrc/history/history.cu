#include "common/launch.cuh"
#include "history/history.h"

namespace dhgeep {

template void for_each_on_gpu(const HistoryGroup<64>&, int64_t, const Launch&);
template void for_each_on_gpu(const HistoryGroup<kMaxWalks>&, int64_t, const Launch&);

}  // namespace dhgeep
