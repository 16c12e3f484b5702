/* Each input and step is a pack of its stored type, so results are rounded between steps just as
 * they are when they pass through memory. Nothing that a client wrote reaches the source as text.
 */
#include "kernels/cuda/recipe.h"

#include "kernels/primitives/map.h"
#include "proto/base/small_float.h"

#define NAME(name, ...) [TD_FORMULA_##name] = #name,
static const char *const formula_names[TD_FORMULA_COUNT] = {
    TD_REAL_FORMULAS(NAME) TD_MAINLY_FLOAT_FORMULAS(NAME) TD_FLOAT_FORMULAS(NAME)
        TD_SERIAL_REAL_FORMULAS(NAME) TD_SERIAL_FLOAT_FORMULAS(NAME)};

static const char *const type_names[TD_DTYPE_LIMIT] = {
    [TD_FLOAT16] = "td_float16", [TD_BFLOAT16] = "td_bfloat16", [TD_FLOAT32] = "float",
    [TD_FLOAT64] = "double",     [TD_INT8] = "int8_t",          [TD_INT16] = "int16_t",
    [TD_INT32] = "int32_t",      [TD_INT64] = "int64_t",        [TD_UINT8] = "uint8_t",
    [TD_UINT16] = "uint16_t",    [TD_UINT32] = "uint32_t",      [TD_UINT64] = "uint64_t",
    [TD_BOOL] = "td_bool"};

static td_dtype dtype_of(const td_recipe *recipe, int operand) {
    return operand < TD_FUSED_INPUTS ? recipe->input_dtypes[operand]
                                     : recipe->steps[operand - TD_FUSED_INPUTS].dtype;
}

int td_recipe_pack(const td_recipe *recipe) {
    size_t widest = 1;
    for (int i = 0; i < recipe->input_count + recipe->step_count; i++) {
        int step = i - recipe->input_count;
        if (step < 0 || recipe->steps[step].is_output) {
            size_t size = td_dtype_size(dtype_of(recipe, step < 0 ? i : TD_FUSED_INPUTS + step));
            widest = size > widest ? size : widest;
        }
    }
    return (int)(16 / widest);
}

/* The step's result in its compute type. */
static void write_expression(const td_recipe *recipe, const td_recipe_step *step, FILE *source) {
    const uint8_t *operands = step->operands;
    const char *suffix = td_dtype_name(td_compute_dtype(dtype_of(recipe, operands[0])));
    if (step->rule.kind == TD_RULE_SUM) {
        for (int i = 1; i < step->operand_count; i++) {
            fprintf(source, "td_add_%s(", suffix);
        }
        for (int i = 0; i < step->operand_count; i++) {
            fprintf(source, i ? ", td_widen(v%d.at[i]))" : "td_widen(v%d.at[i])", operands[i]);
        }
        return;
    }
    if (step->rule.kind == TD_RULE_CAST) {
        td_dtype through = step->dtype == TD_BOOL ? TD_BOOL : td_compute_dtype(step->dtype);
        fprintf(source, "td_as_%s_%s(", td_dtype_name(through), suffix);
    } else {
        fprintf(source, "td_%s_%s(", formula_names[step->rule.formula], suffix);
    }
    for (int i = 0; i < step->operand_count; i++) {
        fprintf(source, "%std_widen(v%d.at[i])", i ? ", " : "", operands[i]);
    }
    if (step->rule.kind == TD_RULE_WITH_CONSTANT) {
        fprintf(source, ", td_float_from_bits(%uU)", td_float_bits(step->rule.constant));
    }
    fputs(")", source);
}

static void write_step(const td_recipe *recipe, int index, FILE *source) {
    const td_recipe_step *step = &recipe->steps[index];
    const char *type = type_names[step->dtype];
    int value = TD_FUSED_INPUTS + index;
    fprintf(source,
            "td_pack<%s, pack> v%d;\n#pragma unroll\nfor (int i = 0; i < pack; i++) v%d.at[i] = ",
            type, value, value);
    if (step->rule.kind == TD_RULE_SELECT || step->rule.kind == TD_RULE_SELECT_ROWS) {
        fprintf(source, "td_widen(v%d.at[i]) ? v%d.at[i] : v%d.at[i];\n", step->operands[0],
                step->operands[1], step->operands[2]);
    } else {
        fprintf(source, "td_narrow<%s>(", type);
        write_expression(recipe, step, source);
        fputs(");\n", source);
    }
}

/* All inputs are read before any output is written, since an output may be an input. */
void td_recipe_write(const td_recipe *recipe, const char *name, FILE *source) {
    fprintf(source,
            "#include \"kernels/cuda/fused.cuh\"\n"
            "TD_CUDA_KERNEL(%s, td_fused_arguments) {\n"
            "constexpr int pack = %d;\n"
            "TD_EACH_PACK(first, arguments.axes, pack) {\n",
            name, td_recipe_pack(recipe));
    int array = 0;
    for (; array < recipe->input_count; array++) {
        fprintf(source,
                "auto v%d = td_fetch<%s, pack>(arguments.axes, arguments.arrays[%d], first);\n",
                array, type_names[recipe->input_dtypes[array]], array);
    }
    for (int i = 0; i < recipe->step_count; i++) {
        write_step(recipe, i, source);
        if (recipe->steps[i].is_output) {
            fprintf(source, "td_put_once(arguments.axes, arguments.arrays[%d], first, v%d);\n",
                    array++, TD_FUSED_INPUTS + i);
        }
    }
    fputs("}\n}\n", source);
}
