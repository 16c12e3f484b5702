/* Each step becomes the very loops that its op runs alone, with the same conversions before and
 * after. So a float16 is rounded at each step, and no product is contracted with a sum. */
#include "kernels/cpu/recipe.h"

#include "kernels/cpu/chain.h"

#include <assert.h>
#include <string.h>

enum {
    NOWHERE = UINT8_MAX,
    LINKS_PER_STEP = 2 * TD_FUSED_OPERANDS, /* a sum converts and adds each term */
};

/* A step adds at most one operand of its own, and holds its result and its converted operands. */
static_assert((int)TD_FUSED_VALUES <= TD_CHAIN_OPERANDS &&
                  (int)TD_FUSED_STEPS <= TD_CHAIN_RESULTS &&
                  TD_FUSED_STEPS + 1 + TD_MAP_MAX_OPERANDS <= TD_CHAIN_TEMPORARIES,
              "a recipe must fit a chain");

typedef struct translation {
    const td_recipe_values *values;
    td_chain chain;
    td_chain_link links[TD_FUSED_STEPS * LINKS_PER_STEP];
    td_place places[TD_FUSED_VALUES];
    td_shape columns[TD_FUSED_STEPS]; /* of the conditions that choose rows */
    /* Bits, by temporary: those that hold anything, and those that only the next loop reads. */
    uint32_t taken, passing;
} translation;

static uint32_t bit_of(td_place place) {
    return place >= TD_FIRST_TEMPORARY ? (uint32_t)1 << (place - TD_FIRST_TEMPORARY) : 0;
}

static td_place take_temporary(translation *state, td_dtype dtype) {
    td_chain *chain = &state->chain;
    int index = __builtin_ctz(~state->taken);
    size_t size = td_dtype_size(dtype);
    state->taken |= (uint32_t)1 << index;
    chain->temporary_count += index == chain->temporary_count;
    chain->temporary_size = size > chain->temporary_size ? size : chain->temporary_size;
    return TD_FIRST_TEMPORARY + index;
}

static td_place place_of(translation *state, int value) {
    if (state->places[value] == NOWHERE) {
        state->places[value] =
            td_chain_add_operand(&state->chain, td_array_stored(state->values->all[value]));
    }
    return state->places[value];
}

static td_chain_link *add_link(translation *state, td_block_loop *loop, const int *operands,
                               td_place result) {
    td_chain_link *link = &state->links[state->chain.link_count++];
    link->loop = loop;
    for (int i = 0; i < TD_MAP_MAX_OPERANDS; i++) {
        link->operands[i] = operands[i];
    }
    link->results[0] = result;
    link->results[1] = 0;
    state->chain.weight += TD_LIGHT;
    return link;
}

static void add_conversion(translation *state, td_place source, td_dtype from, td_place target,
                           td_dtype to) {
    td_chain_link *link = add_link(state, NULL, (int[TD_MAP_MAX_OPERANDS]){source}, target);
    link->from = from;
    link->to = to;
}

/* Where the next formula finds a value in its compute dtype. */
static td_place computed(translation *state, int value) {
    td_dtype from = state->values->all[value]->dtype, to = td_compute_dtype(from);
    if (from == to) {
        return place_of(state, value);
    }
    td_place place = take_temporary(state, to);
    state->passing |= bit_of(place);
    add_conversion(state, place_of(state, value), from, place, to);
    return place;
}

/* The target holds `dtype`, so the result is rounded if that is a small float. */
static void apply(translation *state, td_block_loop *loop, const int *operands, td_place target,
                  td_dtype dtype) {
    td_dtype wide = dtype == TD_BOOL ? dtype : td_compute_dtype(dtype);
    td_place result = wide == dtype ? target : take_temporary(state, wide);
    add_link(state, loop, operands, result);
    if (wide != dtype) {
        add_conversion(state, result, wide, target, dtype);
        state->passing |= bit_of(result);
    }
    state->taken &= ~state->passing;
    state->passing = 0;
}

static void add_formula(translation *state, const td_recipe_step *step, td_place target) {
    td_dtype dtype = td_compute_dtype(state->values->all[step->operands[0]]->dtype);
    int operands[TD_MAP_MAX_OPERANDS] = {0};
    for (int i = 0; i < step->operand_count; i++) {
        operands[i] = computed(state, step->operands[i]);
    }
    if (step->rule.kind == TD_RULE_WITH_CONSTANT) {
        operands[step->operand_count] = td_chain_add_operand(
            &state->chain, td_array_scalar(&step->rule.constant, TD_FLOAT32, dtype));
    }
    apply(state, td_loops_for(dtype)->formulas[step->rule.formula], operands, target, step->dtype);
    state->chain.weight += td_formula_weight(step->rule.formula) - TD_LIGHT;
}

/* Only the last addition rounds, and writes the target, which may have the memory of any term. */
static void add_sum(translation *state, const td_recipe_step *step, td_place target) {
    td_dtype wide = td_compute_dtype(step->dtype);
    td_block_loop *add = td_loops_for(wide)->formulas[TD_FORMULA_add];
    int operands[TD_MAP_MAX_OPERANDS] = {computed(state, step->operands[0])};
    for (int i = 1; i < step->operand_count - 1; i++) {
        operands[1] = computed(state, step->operands[i]);
        td_place total = take_temporary(state, wide);
        apply(state, add, operands, total, wide);
        operands[0] = total;
        state->passing = bit_of(total);
    }
    operands[1] = computed(state, step->operands[step->operand_count - 1]);
    apply(state, add, operands, target, step->dtype);
}

static td_place condition_of(translation *state, const td_recipe_step *step, td_shape *column) {
    td_array condition = td_array_stored(state->values->all[step->operands[0]]);
    *column = *condition.shape;
    while (column->rank < state->chain.shape->rank) {
        column->dims[column->rank++] = 1;
    }
    condition.shape = column;
    return td_chain_add_operand(&state->chain, condition);
}

static void add_select(translation *state, const td_recipe_step *step, int index, td_place target) {
    bool chooses_rows =
        step->rule.kind == TD_RULE_SELECT_ROWS &&
        state->values->all[step->operands[0]]->shape.rank < state->chain.shape->rank;
    int operands[] = {chooses_rows ? condition_of(state, step, &state->columns[index])
                                   : place_of(state, step->operands[0]),
                      0, 0};
    operands[1] = place_of(state, step->operands[1]);
    operands[2] = place_of(state, step->operands[2]);
    add_link(state, td_loops_for_size(td_dtype_size(step->dtype))->select, operands, target);
}

/* The target is taken before the operands are let go, since their elements may differ in size. */
static void add_step(translation *state, const td_recipe_step *step, int index) {
    const td_value *result = state->values->all[TD_FUSED_INPUTS + index];
    td_place target = state->places[TD_FUSED_INPUTS + index] =
        result->buffer ? td_chain_add_result(&state->chain, td_array_stored(result))
                       : take_temporary(state, result->dtype);
    switch (step->rule.kind) {
    case TD_RULE_FORMULA:
    case TD_RULE_WITH_CONSTANT:
        add_formula(state, step, target);
        break;
    case TD_RULE_SUM:
        add_sum(state, step, target);
        break;
    case TD_RULE_CAST:
        add_conversion(state, place_of(state, step->operands[0]),
                       state->values->all[step->operands[0]]->dtype, target, step->dtype);
        break;
    case TD_RULE_SELECT:
    case TD_RULE_SELECT_ROWS:
        add_select(state, step, index, target);
        break;
    }
    for (int i = 0; i < step->operand_count; i++) {
        int value = step->operands[i];
        if (state->places[value] != NOWHERE && state->values->readers[value] >> index == 1) {
            state->taken &= ~bit_of(state->places[value]);
        }
    }
}

td_status td_recipe_run(const td_recipe *recipe, td_step_set steps, const td_recipe_values *values,
                        const td_kernel *kernel) {
    translation state; /* large, and set as it is needed */
    state.values = values;
    state.taken = state.passing = 0;
    memset(state.places, NOWHERE, sizeof state.places);
    td_chain_init(&state.chain, &values->all[TD_FUSED_INPUTS + td_first_step(steps)]->shape,
                  state.links);
    TD_EACH_STEP (index, steps) {
        add_step(&state, &recipe->steps[index], index);
    }
    return td_chain_run(&state.chain, kernel);
}
