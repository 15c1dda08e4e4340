#include "common/launch.cuh"
#include "count/count.h"

namespace dhgeep {

template void for_each_on_gpu(const Count&, int64_t, const Launch&);

}  // namespace dhgeep
