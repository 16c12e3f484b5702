#include "kernels/ops/factors.h"

td_status td_factors_shape(td_factors factors, td_shape *out_shape) {
    const td_shape *a = &factors.a->shape, *b = &factors.b->shape;
    if (td_factors_are_multiplied(factors)) {
        *out_shape = *b;
        return TD_OK;
    }
    if (a->rank != 2 || b->rank != 2 ||
        a->dims[!factors.transpose_a] != b->dims[factors.transpose_b]) {
        return td_invalid("%s and %s are not the factors of a product", td_shape_text(a).text,
                          td_shape_text(b).text);
    }
    *out_shape = (td_shape){2, {a->dims[factors.transpose_a], b->dims[!factors.transpose_b]}};
    return td_shape_check(out_shape);
}

td_product td_factors_product(td_factors factors, void *c) {
    return (td_product){.dtype = factors.a->dtype,
                        .rows = factors.a->shape.dims[factors.transpose_a],
                        .depth = factors.a->shape.dims[!factors.transpose_a],
                        .columns = factors.b->shape.dims[!factors.transpose_b],
                        .a = td_value_data(factors.a),
                        .b = td_value_data(factors.b),
                        .c = c,
                        .transpose_a = factors.transpose_a,
                        .transpose_b = factors.transpose_b};
}

double td_factors_cost(td_factors factors) {
    if (td_factors_are_multiplied(factors)) {
        return (double)td_value_count(factors.b);
    }
    td_product product = td_factors_product(factors, NULL);
    return td_gemm_cost(&product);
}
