#include "daemon/graph/facts.h"

#include "proto/base/error.h"

#include <stdlib.h>
#include <string.h>

td_step_facts *td_predecessor(const td_plan_facts *facts, const td_step *step, size_t index) {
    return index < step->control_count
               ? &facts->steps[step->controls[index]->index]
               : td_producer_of(facts, step->inputs[index - step->control_count]);
}

bool td_step_takes_ref(const td_plan_facts *facts, const td_step *step) {
    for (int i = 0; i < step->binding->input_count; i++) {
        const td_step_facts *source = td_producer_of(facts, step->inputs[i]);
        if (source && source->gives_ref) {
            return true;
        }
    }
    return false;
}

bool td_step_is(const td_step *step, const char *op) {
    return strcmp(step->binding->signature->op->name, op) == 0;
}

static void gather(const td_plan_facts *facts, td_step *step) {
    const td_binding *binding = step->binding;
    td_step_facts *own = &facts->steps[step->index];
    bool takes_ref = td_step_takes_ref(facts, step);
    own->step = step;
    own->is_awaited = step->is_target;
    own->gives_ref = binding->signature->op->flags & TD_OP_FORWARDS_REF
                         ? takes_ref
                         : binding->output_count && binding->outputs[0].is_ref;
    own->shares_variable =
        takes_ref && (td_step_is(step, "_Factors") || td_step_is(step, "_SummedFactors"));
    for (int output = 0; output < binding->output_count; output++) {
        facts->producers[step->first_output + output] = own;
    }
    for (size_t control = 0; control < step->control_count; control++) {
        facts->steps[step->controls[control]->index].is_awaited = true;
    }
}

td_status td_plan_facts_init(td_plan_facts *facts, td_plan *plan, size_t spare_slots) {
    *facts = (td_plan_facts){plan, calloc(plan->step_count + 1, sizeof *facts->steps),
                             calloc(plan->slot_count + spare_slots + 1, sizeof *facts->producers)};
    if (!facts->steps || !facts->producers) {
        td_plan_facts_deinit(facts);
        return td_out_of_memory();
    }
    for (size_t i = 0; i < plan->step_count; i++) {
        gather(facts, plan->steps[i]);
    }
    return TD_OK;
}

void td_plan_facts_deinit(td_plan_facts *facts) {
    free(facts->steps);
    free(facts->producers);
}
