#include "kernels/cpu/channels.h"
#include "kernels/cpu/lanes.h"
#include "kernels/formulas/inline.h"

#include <string.h>

#define NUMBER float
#define NAME(name) name##_float32
#include "kernels/cpu/channel_template.h"

#define NUMBER double
#define NAME(name) name##_float64
#include "kernels/cpu/channel_template.h"

const td_channel_loops TD_ISA_NAME(td_channel_loops) = {{sum_float32, sum_float64},
                                                        {mix_float32, mix_float64}};
