#include "kernels/data/pipeline.h"

#include "handles/allowance.h"
#include "proto/base/error.h"

#include <stdlib.h>

td_status td_pipeline_create(const td_scope *maker, int stage_count, td_pipeline **out_pipeline) {
    td_pipeline *pipeline = calloc(1, sizeof *pipeline + stage_count * sizeof *pipeline->passes);
    if (!pipeline) {
        return td_out_of_memory();
    }
    pipeline->references = 1;
    pipeline->store = maker->store;
    pipeline->rules = maker->rules;
    td_allowance_retain(pipeline->rules.allowance);
    pipeline->account = td_account_retain(td_account_current());
    pipeline->private_names.owner = maker->private_names->owner;
    td_holder_init(&pipeline->holder, pipeline->private_names.owner);
    *out_pipeline = pipeline;
    return TD_OK;
}

td_pipeline *td_pipeline_retain(td_pipeline *pipeline) {
    pipeline->references++;
    return pipeline;
}

void td_pipeline_release(td_pipeline *pipeline) {
    if (--pipeline->references == 0) {
        td_namespace_deinit(&pipeline->private_names, pipeline->store);
        td_holder_deinit(&pipeline->holder, pipeline->store);
        td_allowance_release(pipeline->rules.allowance);
        td_account_release(pipeline->account);
        free(pipeline);
    }
}

td_scope td_pipeline_scope(td_pipeline *pipeline, int call_depth) {
    return (td_scope){pipeline->store, &pipeline->holder, &pipeline->private_names,
                      pipeline->rules, .may_block = true, .call_depth = call_depth};
}
