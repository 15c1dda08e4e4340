#include "common/launch.cuh"
#include "rows/rows.h"

namespace dhgeep {

template void for_each_on_gpu(const InitialRow&, int64_t, const Launch&);
template void for_each_on_gpu(const GatherRow&, int64_t, const Launch&);
template void for_each_on_gpu(const AdamRow&, int64_t, const Launch&);

}  // namespace dhgeep
