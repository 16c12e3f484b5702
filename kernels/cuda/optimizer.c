#include "kernels/primitives/optimizer.h"

#include "kernels/cpu/convert.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/optimizer_arguments.h"
#include "kernels/cuda/row_runs.h"

#include <string.h>

TD_CUDA_MODULE(optimizer);

enum { PACK_SIZE = 16 };

typedef struct step_functions {
    td_cuda_function all, packed_rows, rows;
} step_functions;

#define FUNCTIONS(name, type)                                                                      \
    [TD_##name] = {{&module, "td_step_all_" #name},                                                \
                   {&module, "td_step_packed_rows_" #name},                                        \
                   {&module, "td_step_rows_" #name}},
static step_functions functions[TD_DTYPE_LIMIT] = {TD_OPTIMIZER_TYPES(FUNCTIONS)};

static td_status describe(const td_optimizer_step *step, td_kernel *kernel,
                          td_optimizer_arguments *arguments) {
    memset(arguments, 0, sizeof *arguments);
    arguments->optimizer = step->optimizer;
    arguments->variable_count = step->variable_count;
    for (int i = 0; i < step->variable_count; i++) {
        arguments->variables[i] = td_value_data(&step->variables[i]);
    }
    for (int i = 0; i < step->setting_count; i++) {
        const td_value *setting = step->settings[i];
        if (td_value_is_on_host(setting)) {
            td_convert(&arguments->settings[i].number, TD_FLOAT64, td_value_data(setting),
                       setting->dtype, 1);
        } else {
            arguments->settings[i].element = td_value_data(setting);
        }
    }
    const td_value *gradient = step->gradient;
    if (td_value_is_on_host(gradient)) {
        return td_cuda_temporary_from(kernel, td_value_data(gradient), td_value_count(gradient),
                                      td_dtype_size(gradient->dtype), &arguments->gradient);
    }
    arguments->gradient = td_value_data(gradient);
    return TD_OK;
}

static td_status launch(const td_kernel *kernel, td_cuda_function *function, int64_t items,
                        const td_optimizer_arguments *arguments) {
    td_gpu *gpu = td_gpu_of(kernel->device);
    return td_cuda_launch(gpu, function, td_cuda_blocks(gpu, items, TD_CUDA_BLOCK), arguments,
                          sizeof *arguments);
}

static td_status step_rows(const td_optimizer_step *step, td_kernel *kernel, int64_t lanes,
                           td_optimizer_arguments *arguments) {
    const td_shape *shape = &step->variables[0].shape;
    td_row_list list;
    TD_TRY(td_row_list_read(kernel, step->indices, "indices", shape->dims[0], TD_DROP_NONE, &list));
    if (td_value_count(step->gradient) == 0) {
        return TD_OK;
    }
    int64_t width = td_shape_span(shape, 1, shape->rank);
    bool is_packed = width % lanes == 0;
    td_host_runs runs;
    TD_TRY(td_host_runs_find(kernel, &list, NULL, &runs));
    TD_TRY(td_host_runs_upload(kernel, &runs, is_packed ? width / lanes : width, &arguments->runs));
    step_functions *choices = &functions[step->gradient->dtype];
    return launch(kernel, is_packed ? &choices->packed_rows : &choices->rows, arguments->runs.items,
                  arguments);
}

td_status td_cuda_optimizer(const td_optimizer_step *step, td_kernel *kernel) {
    td_dtype dtype = step->gradient->dtype;
    int64_t lanes = PACK_SIZE / (int64_t)td_dtype_size(dtype);
    td_optimizer_arguments arguments;
    TD_TRY(describe(step, kernel, &arguments));
    if (step->indices) {
        return step_rows(step, kernel, lanes, &arguments);
    }
    arguments.count = td_value_count(step->gradient);
    return launch(kernel, &functions[dtype].all, (arguments.count + lanes - 1) / lanes, &arguments);
}
