/* Adding factors (factors.h) to a tensor, and perhaps applying an activation to the sum. */
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/loops.h"
#include "kernels/ops/factors.h"
#include "kernels/ops/families.h"

#include <string.h>

enum { ADDEND, FACTORS };
enum { ACTIVATION = TD_FACTORS_ATTR_COUNT };

static const struct activation {
    const char *op;
    td_formula formula;
} activations[] = {
    {"Relu", TD_FORMULA_relu},         {"Relu6", TD_FORMULA_relu6},
    {"Elu", TD_FORMULA_elu},           {"Selu", TD_FORMULA_selu},
    {"Tanh", TD_FORMULA_tanh},         {"Sigmoid", TD_FORMULA_sigmoid},
    {"Softplus", TD_FORMULA_softplus}, {"Softsign", TD_FORMULA_softsign},
};

/* NULL for any other name. */
static const td_formula *find_activation(const char *op) {
    for (size_t i = 0; *op && i < TD_LENGTH(activations); i++) {
        if (strcmp(activations[i].op, op) == 0) {
            return &activations[i].formula;
        }
    }
    return NULL;
}

bool td_factors_can_activate(const char *op) {
    return find_activation(op) != NULL;
}

/* ---- Shapes ---- */

typedef struct sum_rule {
    td_status (*find_shape)(const td_shape *addend, const td_shape *product, td_shape *out_shape);
} sum_rule;

static td_status find_broadcast(const td_shape *addend, const td_shape *product,
                                td_shape *out_shape) {
    TD_TRY(td_shape_broadcast(addend, product, out_shape));
    return td_shape_check(out_shape);
}

static td_status find_equal(const td_shape *addend, const td_shape *product, td_shape *out_shape) {
    *out_shape = *product;
    return td_shape_equal(addend, product)
               ? TD_OK
               : td_invalid("cannot add a product of shape %s to a tensor of shape %s",
                            td_shape_text(product).text, td_shape_text(addend).text);
}

static td_status find_biased(const td_shape *bias, const td_shape *product, td_shape *out_shape) {
    *out_shape = *product;
    return product->rank >= 2 && bias->rank == 1 &&
                   bias->dims[0] == product->dims[product->rank - 1]
               ? TD_OK
               : td_invalid("the bias for %s must be a vector as long as its last axis, not %s",
                            td_shape_text(product).text, td_shape_text(bias).text);
}

static td_status find_shapes(const td_kernel *kernel, td_shape *out_product, td_shape *out_sum) {
    const sum_rule *rule = kernel->op->data;
    TD_TRY(td_factors_shape(td_factors_at(kernel, FACTORS), out_product));
    return rule->find_shape(&kernel->inputs[ADDEND].shape, out_product, out_sum);
}

/* The kernel places the sum, since it must not take the buffer of a factor. */
static td_status sum_shape(td_kernel *kernel) {
    td_string activation = kernel->attrs[ACTIVATION].text;
    td_dtype dtype = kernel->outputs[0].dtype;
    if (activation.size && !(find_activation(activation.data) && td_dtype_in(dtype, TD_FLOATS))) {
        return td_invalid("\"%.32s\" is not an activation for %s", activation.data,
                          td_dtype_name(dtype));
    }
    td_shape product, sum;
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return find_shapes(kernel, &product, &sum);
}

static double sum_cost(const td_kernel *kernel) {
    td_shape product, sum;
    double count = find_shapes(kernel, &product, &sum) == TD_OK ? (double)td_shape_count(&sum) : 0;
    return td_factors_cost(td_factors_at(kernel, FACTORS)) +
           count * (kernel->attrs[ACTIVATION].text.size ? 2 : 1);
}

/* ---- In the product's epilogue ---- */

typedef struct sum_job {
    td_block_loop *add, *activate; /* either may be NULL */
    const char *addend;
    int64_t addend_step; /* from row to row; 0 for a bias */
    size_t size;
} sum_job;

static void finish_part(const void *context, const td_gemm_part *part) {
    const sum_job *job = context;
    bool is_dense = part->row_step == part->columns;
    for (int64_t row = 0; row < part->rows; row++) {
        void *sums = (char *)part->data + row * part->row_step * job->size;
        int64_t offset = (part->row + row) * job->addend_step + part->column;
        const void *operands[] = {sums, job->addend + offset * job->size};
        if (job->add) {
            job->add(&sums, operands, part->columns);
        }
        if (job->activate && !is_dense) {
            job->activate(&sums, operands, part->columns);
        }
    }
    if (job->activate && is_dense) { /* short rows would not fill a vector */
        job->activate(&part->data, (const void *[]){part->data}, part->rows * part->columns);
    }
}

/* If the sum has taken over the addend's buffer, as a running total does, the product adds to it.
 */
static td_status sum_by_parts(td_kernel *kernel, const td_formula *activation) {
    const td_value *addend = &kernel->inputs[ADDEND], *sum = &kernel->outputs[0];
    td_product product = td_factors_product(td_factors_at(kernel, FACTORS), td_value_data(sum));
    product.accumulate = sum->buffer == addend->buffer;
    td_block_loop *const *formulas = td_loops_for(sum->dtype)->formulas;
    sum_job job = {product.accumulate ? NULL : formulas[TD_FORMULA_add],
                   activation ? formulas[*activation] : NULL, td_value_data(addend),
                   td_value_count(addend) == product.columns ? 0 : product.columns,
                   td_dtype_size(sum->dtype)};
    return td_gemm_then(kernel->device->pool, kernel->cancel, &product,
                        job.add || job.activate ? &(td_epilogue){finish_part, &job} : NULL);
}

static bool suits_parts(const td_kernel *kernel, const td_shape *product, bool is_activated) {
    const td_value *addend = &kernel->inputs[ADDEND], *sum = &kernel->outputs[0];
    if (td_factors_are_multiplied(td_factors_at(kernel, FACTORS)) ||
        td_shape_count(product) != td_value_count(sum)) {
        return false;
    }
    if (td_compute_dtype(sum->dtype) != sum->dtype) {
        return sum->buffer == addend->buffer && !is_activated;
    }
    int64_t count = td_value_count(addend), rank = addend->shape.rank;
    return count == td_value_count(sum) ||
           (rank > 0 && count == product->dims[1] && count == addend->shape.dims[rank - 1]);
}

/* ---- In passes of their own ---- */

static td_status sum_by_passes(td_kernel *kernel, const td_shape *shape,
                               const td_formula *activation) {
    td_factors factors = td_factors_at(kernel, FACTORS);
    td_array term = td_array_computed(factors.b), sum = td_array_computed(&kernel->outputs[0]);
    if (!td_factors_are_multiplied(factors)) {
        term.shape = shape;
        TD_TRY(td_kernel_temporary(kernel, td_shape_count(shape), td_dtype_size(term.stored),
                                   &term.data));
        td_product product = td_factors_product(factors, term.data);
        TD_TRY(td_multiply(kernel, &product));
    }
    td_mapping add = {TD_FORMULA_add, 2, {td_array_computed(&kernel->inputs[ADDEND]), term}, sum};
    TD_TRY(td_mapping_run(&add, kernel));
    return activation ? td_mapping_run(&(td_mapping){*activation, 1, {sum}, sum}, kernel) : TD_OK;
}

static bool can_overwrite(const td_value *value, const td_shape *shape) {
    return td_value_count(value) == td_shape_count(shape) && td_buffer_is_exclusive(value->buffer);
}

static td_status sum_run(td_kernel *kernel) {
    td_shape product, sum;
    TD_TRY(find_shapes(kernel, &product, &sum));
    td_factors factors = td_factors_at(kernel, FACTORS);
    if (can_overwrite(&kernel->inputs[ADDEND], &sum)) {
        td_kernel_forward(kernel, 0, &kernel->inputs[ADDEND], &sum);
    } else if (td_factors_are_multiplied(factors) && can_overwrite(factors.b, &sum)) {
        td_kernel_forward(kernel, 0, factors.b, &sum);
    } else {
        TD_TRY(td_kernel_allocate(kernel, 0, &sum));
    }
    const td_formula *activation = find_activation(kernel->attrs[ACTIVATION].text.data);
    return suits_parts(kernel, &product, activation) ? sum_by_parts(kernel, activation)
                                                     : sum_by_passes(kernel, &product, activation);
}

#define SUM(find_shape)                                                                            \
    .inputs = "addend: T, a: T, b: T", .outputs = "sum: T",                                        \
    .attrs = TD_FACTORS_ATTRS "activation: string = \"\", T: real", .shape = sum_shape,            \
    .run = {sum_run}, .cost = sum_cost, .data = (&(const sum_rule){find_shape})

static const td_op ops[] = {
    {"_MatMulAdd", "Adds a product to a tensor, with broadcasting.", SUM(find_broadcast)},
    {"_MatMulAddN", "Adds a product to a tensor of its shape.", SUM(find_equal)},
    {"_MatMulBiasAdd", "Adds a vector along the last axis of a product.", SUM(find_biased)},
};

TD_OP_FAMILY(product_sum, "Sums of products", ops);
