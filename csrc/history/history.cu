#include "common/launch.cuh"
#include "history/history.h"

namespace dhgeep {

template void for_each_on_gpu(const History&, int64_t, const Launch&);

}  // namespace dhgeep
