#include "daemon/service/master/step_stats.h"

#include "kernels/tensor_proto.h"
#include "proto/base/error.h"
#include "proto/base/wall_clock.h"
#include "proto/message.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* "name = Op(input, input:1)". */
static char *label_of(const td_step *step, td_scratch *scratch) {
    const td_node *node = step->node;
    const char *op = step->binding->signature->op->name;
    size_t size = strlen(node->name) + strlen(op) + sizeof " = ()";
    for (size_t i = 0; i < node->input_count; i++) {
        size += strlen(node->inputs[i].node->name) + sizeof ", :65536";
    }
    char *label = td_scratch_allocate(scratch, size);
    if (!label) {
        return NULL;
    }
    char *end = label + sprintf(label, "%s = %s(", node->name, op);
    for (size_t i = 0; i < node->input_count; i++) {
        td_edge input = node->inputs[i];
        end += sprintf(end, "%s%s", i ? ", " : "", input.node->name);
        end += input.index ? sprintf(end, ":%d", input.index) : 0;
    }
    memcpy(end, ")", sizeof ")");
    return label;
}

static td_status describe_output(const td_value *value, td_scratch *scratch,
                                 Td__NodeOutput *output) {
    Td__TensorDescription *tensor = td_message_create(&td__tensor_description__descriptor, scratch);
    Td__AllocationDescription *allocation =
        td_message_create(&td__allocation_description__descriptor, scratch);
    if (!tensor || !allocation) {
        return td_out_of_memory();
    }
    output->tensor_description = tensor;
    tensor->dtype = value->dtype;
    if (value->dtype != TD_RESOURCE && !td_value_is_empty(value)) {
        tensor->allocation_description = allocation;
        allocation->requested_bytes = (int64_t)value->buffer->size;
        allocation->allocator_name = (char *)value->buffer->memory->device;
    }
    return td_pattern_export(&value->shape, scratch, &tensor->shape);
}

static td_status observe(td_observer *observer, const td_step *step, const td_kernel *kernel,
                         int64_t start, int64_t end) {
    td_step_stats *stats = (td_step_stats *)observer;
    Td__NodeExecStats *node = td_message_create(&td__node_exec_stats__descriptor, stats->scratch);
    if (!node) {
        return td_out_of_memory();
    }
    node->node_name = (char *)step->node->name;
    node->timeline_label = label_of(step, stats->scratch);
    node->thread_id = (uint32_t)gettid();
    node->all_start_nanos = start + stats->clock_offset;
    node->all_start_micros = node->all_start_nanos / TD_MICROSECOND;
    node->all_end_rel_nanos = node->op_end_rel_nanos = end - start;
    node->all_end_rel_micros = node->op_end_rel_micros = (end - start) / TD_MICROSECOND;
    node->n_output = step->binding->output_count;
    node->output =
        td_message_create_array(&td__node_output__descriptor, node->n_output, stats->scratch);
    if (!node->timeline_label || !node->output) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < node->n_output; i++) {
        node->output[i]->slot = (int32_t)i;
        TD_TRY(describe_output(&kernel->outputs[i], stats->scratch, node->output[i]));
    }
    stats->devices[stats->count] = kernel->device;
    stats->nodes[stats->count++] = node;
    return TD_OK;
}

td_status td_step_stats_init(td_step_stats *stats, td_scratch *scratch, size_t step_count) {
    *stats = (td_step_stats){{observe},
                             scratch,
                             td_wall_clock() - td_now(),
                             td_scratch_array(scratch, step_count, sizeof *stats->nodes),
                             td_scratch_array(scratch, step_count, sizeof *stats->devices)};
    return stats->nodes && stats->devices ? TD_OK : td_out_of_memory();
}

td_status td_step_stats_finish(const td_step_stats *stats, const td_devices *devices,
                               Td__RunMetadata **out_metadata) {
    int device_count = devices->count;
    Td__RunMetadata *metadata = td_message_create(&td__run_metadata__descriptor, stats->scratch);
    Td__StepStats *result = td_message_create(&td__step_stats__descriptor, stats->scratch);
    Td__DeviceStepStats **groups =
        td_message_create_array(&td__device_step_stats__descriptor, device_count, stats->scratch);
    Td__NodeExecStats **sorted = td_scratch_array(stats->scratch, stats->count, sizeof *sorted);
    if (!metadata || !result || !groups || !sorted) {
        return td_out_of_memory();
    }
    for (const td_device *device = devices->all; device < devices->all + device_count; device++) {
        Td__DeviceStepStats *group = groups[result->n_dev_stats];
        group->device = (char *)device->name;
        group->node_stats = sorted;
        for (size_t i = 0; i < stats->count; i++) {
            if (stats->devices[i] == device) {
                sorted[group->n_node_stats++] = stats->nodes[i];
            }
        }
        sorted += group->n_node_stats;
        result->n_dev_stats += group->n_node_stats > 0;
    }
    result->dev_stats = groups;
    metadata->step_stats = result;
    *out_metadata = metadata;
    return TD_OK;
}
