#include "daemon/graph/fuse.h"

#include "daemon/graph/rewrite.h"
#include "kernels/ops/factors.h"

#include <stdio.h>
#include <string.h>

enum {
    SLOTS_PER_FUSION = 3, /* the outputs of _Factors */
    PRODUCT_DIMS = 2,     /* the last of them */
    MAX_INPUTS = 16,      /* of an op that takes factors */
};

/* An op that can take factors in place of its `input`, and the op that it then becomes. */
typedef struct consumer {
    const char *op, *fused;
    int input;
    const char *on_gpu; /* takes the operands of a MatMul as they are; NULL if there is none */
    bool is_optimizer;
} consumer;

static const consumer consumers[] = {
    {"AssignAdd", "_AddFactors", 1, "_MatMulAccumulate"},
    {"AssignAddVariableOp", "_ResourceAddFactors", 1, "_ResourceMatMulAccumulate"},
    {"AddV2", "_MatMulAdd", 1},
    {"AddV2", "_MatMulAdd", 0},
    {"Add", "_MatMulAdd", 1},
    {"Add", "_MatMulAdd", 0},
    {"AddN", "_MatMulAddN", 1},
    {"AddN", "_MatMulAddN", 0},
    {"BiasAdd", "_MatMulBiasAdd", 0},
};

static bool is_on_cpu(const td_step *step) {
    return step->node->device->backend == TD_BACKEND_CPU;
}

static uint32_t uses_of(const td_rewriter *state, td_operand operand) {
    return state->facts.plan->uses[operand.slot];
}

/* The step that makes an input of `step`, if it is an `op` on the same device. */
static td_step_facts *source(const td_rewriter *state, const td_step *step, int input,
                             const char *op) {
    td_step_facts *facts = td_producer_of(&state->facts, step->inputs[input]);
    bool fits = facts && td_step_is(facts->step, op) &&
                facts->step->first_output == step->inputs[input].slot &&
                facts->step->node->device == step->node->device;
    return fits ? facts : NULL;
}

/* The same, if nothing else needs that step or its result. */
static td_step_facts *sole_source(const td_rewriter *state, const td_step *step, int input,
                                  const char *op) {
    td_step_facts *facts = source(state, step, input, op);
    return facts && !facts->is_awaited && uses_of(state, step->inputs[input]) == 1 ? facts : NULL;
}

static td_status become_identity(const td_rewriter *state, td_step *step, td_new_input input) {
    return td_rewrite(state, step, "Identity", TD_ATTRS({"T", TD_TYPE_ATTR(input.type.dtype)}),
                      &input, 1);
}

/* ---- Products that become factors ---- */

/* The gradient of a sum needs the shape of each term, which a product can give with no elements. */
static void note_shape_use(const td_rewriter *state, const td_step *step) {
    td_step_facts *facts = td_producer_of(&state->facts, step->inputs[0]);
    td_dtype dtype = step->binding->outputs[0].dtype;
    if (facts && is_on_cpu(step) && (facts->shape_uses == 0 || facts->shape_dtype == dtype)) {
        facts->shape_dtype = dtype;
        facts->shape_uses++;
    }
}

static td_status redirect_shape_use(const td_rewriter *state, td_step *step) {
    const td_step_facts *facts = td_producer_of(&state->facts, step->inputs[0]);
    return facts && facts->is_factored
               ? become_identity(state, step, td_output_of(facts->step, PRODUCT_DIMS))
               : TD_OK;
}

/* The steps that make a tensor which could be passed as factors. */
typedef struct product {
    td_step_facts *last, *multiply; /* the same, unless the product is summed */
    td_step_facts *sum, *axes, *shape;
} product;

/* BatchMatMulV2's gradient is Reshape(Sum(P, BroadcastGradientArgs(dims, Shape(P))), dims). */
static bool find_summed(const td_rewriter *state, product *found) {
    const td_step *reshape = found->last->step;
    if (!(found->sum = sole_source(state, reshape, 0, "Sum")) ||
        !(found->multiply = source(state, found->sum->step, 0, "BatchMatMulV2")) ||
        !(found->axes = sole_source(state, found->sum->step, 1, "BroadcastGradientArgs")) ||
        !(found->shape = sole_source(state, found->axes->step, 1, "Shape"))) {
        return false;
    }
    const td_step *axes = found->axes->step;
    td_operand dims = reshape->inputs[1];
    return source(state, found->shape->step, 0, "BatchMatMulV2") == found->multiply &&
           uses_of(state, found->sum->step->inputs[0]) == 2 && !found->multiply->is_awaited &&
           reshape->control_count + found->sum->step->control_count == 0 && /* they may be dead */
           uses_of(state, td_output_of(axes, 1).operand) == 0 &&
           axes->inputs[0].constant == dims.constant && axes->inputs[0].slot == dims.slot &&
           reshape->binding->inputs[1].dtype == TD_INT64;
}

static bool find_product(const td_rewriter *state, const td_step *taker, int input,
                         product *found) {
    *found = (product){source(state, taker, input, "MatMul")};
    found->last = found->last ? found->last : source(state, taker, input, "BatchMatMulV2");
    found->multiply = found->last;
    if (!found->last &&
        !((found->last = source(state, taker, input, "Reshape")) && find_summed(state, found))) {
        return false;
    }
    return uses_of(state, taker->inputs[input]) == 1 + found->last->shape_uses;
}

static td_status become_factors(const td_rewriter *state, const product *found, bool if_shallow) {
    td_step *step = found->last->step;
    const td_step *multiply = found->multiply->step;
    const td_attr *attrs = multiply->binding->attrs;
    td_dtype shape_dtype = found->last->shape_uses ? found->last->shape_dtype : TD_INT64;
    td_attrs given =
        TD_ATTRS({"transpose_a", attrs[0]}, {"transpose_b", attrs[1]},
                 {"is_batched", TD_BOOL_ATTR(!td_step_is(multiply, "MatMul"))},
                 {"if_shallow", TD_BOOL_ATTR(if_shallow)}, {"out_type", TD_TYPE_ATTR(shape_dtype)});
    td_new_input inputs[] = {td_input_of(step, 1), td_input_of(multiply, 0),
                             td_input_of(multiply, 1)};
    TD_TRY(found->sum ? td_rewrite(state, step, "_SummedFactors", given, inputs, 3)
                      : td_rewrite(state, step, "_Factors", given, inputs + 1, 2));
    td_step_facts *replaced[] = {found->sum, found->axes, found->shape, found->multiply};
    for (size_t i = 0; found->sum && i < TD_LENGTH(replaced); i++) {
        TD_TRY(td_rewrite_drop(state, replaced[i], step));
    }
    step->node = multiply->node;
    step->name = multiply->name;
    td_rewrite_outputs(state, step);
    found->last->is_factored = true;
    return TD_OK;
}

/* ---- Steps that take factors ---- */

/* The first two outputs of `maker` take the place of the input, or in a sum come last. */
static td_status take_factors(const td_rewriter *state, td_step *step, const consumer *rule,
                              const td_step *maker, td_attrs transposes) {
    td_new_input inputs[MAX_INPUTS];
    int count = 0, place = rule->input > 0 ? rule->input : 1;
    for (int i = 0; i < step->binding->input_count; i++) {
        count += count == place ? 2 : 0;
        if (i != rule->input) {
            inputs[count++] = td_input_of(step, i);
        }
    }
    inputs[place] = td_output_of(maker, 0);
    inputs[place + 1] = td_output_of(maker, 1);
    return td_rewrite(state, step, rule->fused, transposes, inputs, step->binding->input_count + 1);
}

/* TensorFlow's optimizers gate each gradient with an Identity that waits for the others. */
static td_step_facts *gate_of(const td_rewriter *state, const td_step *step, int input) {
    td_step_facts *gate = sole_source(state, step, input, "Identity");
    return gate && !gate->gives_ref ? gate : NULL;
}

static td_status fuse_product(const td_rewriter *state, td_step *step, const consumer *rule) {
    td_step_facts *gate = gate_of(state, step, rule->input);
    product found;
    if (!find_product(state, gate ? gate->step : step, gate ? 0 : rule->input, &found)) {
        return TD_OK;
    }
    /* A variable that was written while a factor shared its buffer would have to be copied. */
    bool may_meet_write = gate || found.last->is_awaited || td_step_may_write(step);
    if (may_meet_write && td_step_takes_ref(&state->facts, found.multiply->step)) {
        return TD_OK;
    }
    TD_TRY(become_factors(state, &found, rule->is_optimizer));
    const td_step *maker = found.last->step;
    const td_attr *attrs = maker->binding->attrs;
    TD_TRY(take_factors(state, step, rule, maker,
                        TD_ATTRS({"transpose_a", attrs[0]}, {"transpose_b", attrs[1]})));
    TD_TRY(td_rewrite_name(state, step, maker->name, step->name));
    return gate ? td_rewrite_drop(state, gate, step) : TD_OK;
}

/* The multiplication moves to the update's turn, by when a ref might have changed. */
static td_status fuse_product_on_gpu(const td_rewriter *state, td_step *step, const char *fused) {
    td_step_facts *facts = sole_source(state, step, 1, "MatMul");
    if (!facts || td_step_takes_ref(&state->facts, facts->step)) {
        return TD_OK;
    }
    const td_step *multiply = facts->step;
    const td_attr *attrs = multiply->binding->attrs;
    td_new_input inputs[] = {td_input_of(step, 0), td_input_of(multiply, 0),
                             td_input_of(multiply, 1)};
    TD_TRY(td_rewrite(state, step, fused,
                      TD_ATTRS({"transpose_a", attrs[0]}, {"transpose_b", attrs[1]}), inputs, 3));
    TD_TRY(td_rewrite_name(state, step, multiply->name, step->name));
    return td_rewrite_drop(state, facts, step);
}

/* A gradient that was added up in a variable may still be the factors in its arrears. */
static td_status fuse_read(const td_rewriter *state, td_step *step, const consumer *rule) {
    const td_step_facts *maker = td_producer_of(&state->facts, step->inputs[rule->input]);
    td_step_facts *read = source(state, step, rule->input, "ReadVariableOp");
    td_new_input variable = td_input_of(step, rule->input);
    td_step *reader;
    if (read && uses_of(state, variable.operand) == 1) {
        reader = read->step;
        variable = td_input_of(reader, 0);
    } else if (maker && maker->gives_ref) {
        TD_TRY(td_rewrite_add(state, step, &reader));
        variable.type.is_ref = true;
    } else {
        return TD_OK;
    }
    TD_TRY(td_rewrite(state, reader, variable.type.is_ref ? "_ReadFactors" : "_ResourceReadFactors",
                      TD_NO_ATTRS, &variable, 1));
    td_rewrite_outputs(state, reader);
    return take_factors(state, step, rule, reader, TD_ATTRS({"transpose_a", TD_BOOL_ATTR(true)}));
}

/* An optimizer's factored form has its name after a prefix, and `b` after the gradient. */
static bool find_optimizer(const td_registry *registry, const td_step *step, consumer *out_rule) {
    const td_signature *plain = step->binding->signature;
    if (!plain->writes_variables || !is_on_cpu(step)) {
        return false;
    }
    char name[64];
    snprintf(name, sizeof name, "_Factored%s", plain->op->name);
    const td_signature *factored = td_registry_find(registry, name);
    for (int i = 1; factored && i < factored->inputs.count; i++) {
        if (strcmp(factored->inputs.items[i].name, "b") == 0) {
            *out_rule =
                (consumer){plain->op->name, factored->op->name, i - 1, .is_optimizer = true};
            return true;
        }
    }
    return false;
}

static bool is_consumer(const td_step *step, const consumer *rule) {
    if (step->binding->input_count != 2 || !td_step_is(step, rule->op)) {
        return false;
    }
    const td_attr *format = td_binding_attr(step->binding, "data_format");
    return !format || strcmp(format->text.data, "NHWC") == 0;
}

/* The sum applies it, and this step only hands the result on. */
static td_status fuse_activation(const td_rewriter *state, td_step *step) {
    const td_step_facts *facts = td_producer_of(&state->facts, step->inputs[0]);
    td_step *sum = facts ? facts->step : NULL;
    const td_attr *activation = sum ? td_binding_attr(sum->binding, "activation") : NULL;
    if (!activation || activation->text.size || sum->binding == &sum->node->binding ||
        uses_of(state, step->inputs[0]) != 1 || sum->node->device != step->node->device ||
        !td_dtype_in(step->binding->inputs[0].dtype, TD_FLOATS)) {
        return TD_OK;
    }
    const char *op = step->binding->signature->op->name;
    td_new_input inputs[] = {td_input_of(sum, 0), td_input_of(sum, 1), td_input_of(sum, 2)};
    TD_TRY(td_rewrite(state, sum, sum->binding->signature->op->name,
                      TD_ATTRS({"activation", {TD_ATTR_STRING, .text = {op, strlen(op)}}}), inputs,
                      TD_LENGTH(inputs)));
    TD_TRY(td_rewrite_name(state, sum, sum->name, step->name));
    return become_identity(state, step, td_input_of(step, 0));
}

/* ---- Zeros ---- */

static bool is_zero(td_operand operand) {
    static const char zeros[sizeof(double)];
    const td_value *value = operand.constant;
    return value && value->shape.rank == 0 && td_value_is_on_host(value) &&
           memcmp(td_value_data(value), zeros, td_value_size(value)) == 0;
}

static td_status fuse_zeros(const td_rewriter *state, td_step *step, const char *fused) {
    td_dtype dtype = step->binding->inputs[1].dtype;
    td_step_facts *fill = sole_source(state, step, 1, "Fill");
    td_step_facts *like = sole_source(state, step, 1, "ZerosLike");
    if (!td_dtype_in(dtype, TD_REALS) || !(like || (fill && is_zero(fill->step->inputs[1])))) {
        return TD_OK;
    }
    td_step *maker = (fill ? fill : like)->step;
    /* It stays, and gives just the dimensions. So it fails as before if the assignment is dead. */
    td_new_input input = td_input_of(maker, 0);
    TD_TRY(td_rewrite(state, maker, fill ? "_CheckDims" : "Shape",
                      TD_ATTRS({"out_type", TD_TYPE_ATTR(TD_INT64)}), &input, 1));
    td_new_input inputs[] = {td_input_of(step, 0), td_output_of(maker, 0)};
    TD_TRY(td_rewrite(state, step, fused, TD_ATTRS({"T", TD_TYPE_ATTR(dtype)}), inputs, 2));
    return td_rewrite_name(state, step, maker->name, step->name);
}

/* ---- The pass ---- */

static td_status fuse_step(const td_rewriter *state, td_step *step) {
    for (const consumer *rule = consumers; rule < consumers + TD_LENGTH(consumers); rule++) {
        if (is_consumer(step, rule) && (is_on_cpu(step) || rule->on_gpu)) {
            TD_TRY(is_on_cpu(step) ? fuse_product(state, step, rule)
                                   : fuse_product_on_gpu(state, step, rule->on_gpu));
        }
    }
    consumer rule;
    if (find_optimizer(state->registry, step, &rule)) {
        TD_TRY(fuse_product(state, step, &rule));
        return td_step_is(step, rule.op) ? fuse_read(state, step, &rule) : TD_OK;
    }
    if (is_on_cpu(step) && (td_step_is(step, "Assign") || td_step_is(step, "AssignVariableOp"))) {
        return fuse_zeros(state, step, td_step_is(step, "Assign") ? "_Clear" : "_ResourceClear");
    }
    bool activates = td_factors_can_activate(step->binding->signature->op->name);
    return activates ? fuse_activation(state, step) : TD_OK;
}

static td_status fuse_all(const td_rewriter *state) {
    td_step_facts *first = state->facts.steps, *end = first + state->facts.plan->step_count;
    for (td_step_facts *facts = first; facts < end; facts++) {
        if (td_step_is(facts->step, "Shape")) {
            note_shape_use(state, facts->step);
        }
    }
    for (td_step_facts *facts = first; facts < end; facts++) {
        TD_TRY(fuse_step(state, facts->step));
    }
    for (td_step_facts *facts = first; facts < end; facts++) {
        if (!facts->is_dropped && td_step_is(facts->step, "Shape")) {
            TD_TRY(redirect_shape_use(state, facts->step));
        }
    }
    return td_rewriter_finish(state);
}

td_status td_fuse_steps(td_plan *plan, const td_registry *registry) {
    size_t most = 0; /* each fusion has a product of its own, or a write */
    for (size_t i = 0; i < plan->step_count; i++) {
        const td_step *step = plan->steps[i];
        most += step->binding->signature->writes_variables || td_step_is(step, "MatMul") ||
                td_step_is(step, "BatchMatMulV2");
    }
    if (most == 0) {
        return TD_OK;
    }
    td_rewriter state;
    TD_TRY(td_rewriter_init(&state, plan, registry, most * SLOTS_PER_FUSION));
    td_status status = fuse_all(&state);
    td_rewriter_deinit(&state);
    return status;
}
