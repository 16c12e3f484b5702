/* A GraphDef, as a client sends it: import, then runs and gradients. */
#include "proto/base/list.h"
#include "proto/message.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/op_scripts.h"
#include "tests/fuzz/programs.h"
#include "tests/support/sandbox.h"

#include <string.h>

static const char *op_names[1024];

void fuzz_setup(void) {
    exercise_setup();
    const td_registry *registry = &sandbox_runtime()->registry;
    fuzz_require(registry->count + 1 < TD_LENGTH(op_names));
    for (size_t i = 0; i < registry->count; i++) {
        op_names[i] = td_registry_at(registry, i)->op->name;
    }
    op_names[registry->count] = SANDBOX_OUTLINE_OP;
}

static void add_seed(td_string text) {
    td_scratch scratch = {0};
    const Td__GraphDef *graph = script_parse(text, &scratch);
    fuzz_require(graph);
    uint8_t *bytes = td_scratch_allocate(&scratch, td__graph_def__get_packed_size(graph));
    fuzz_require(bytes);
    fuzz_add_seed(bytes, td__graph_def__pack(graph, bytes));
    td_scratch_deinit(&scratch);
}

/* The other ops differ only in their kernels, which the target `ops` covers. */
static bool matters_to_graphs(const td_signature *signature) {
    const td_op *op = signature->op;
    return op->flow != TD_FLOW_NONE || (op->flags & (TD_OP_MERGES | TD_OP_FORWARDS_REF)) ||
           (op->flags & (TD_OP_MAY_WAIT | TD_OP_MAKES_HANDLE)) || strstr(op->name, "MatMul") ||
           (op->attrs && strstr(op->attrs, ": function")) || strstr(op->name, "Assign") ||
           strstr(op->name, "Switch") || strstr(op->name, "Const");
}

void fuzz_seeds(void) {
    programs_each(add_seed);
    const td_registry *registry = &sandbox_runtime()->registry;
    for (size_t i = 0; i < registry->count; i++) {
        script sample = {0};
        if (matters_to_graphs(td_registry_at(registry, i))) {
            op_script_write(&sample, td_registry_at(registry, i));
            add_seed(script_text(&sample));
        }
    }
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    td_scratch scratch = {0};
    Td__GraphDef *graph;
    if (td_message_unpack(&td__graph_def__descriptor, bytes, size, &scratch, (void *)&graph) ==
        TD_OK) {
        exercise(graph, true);
    }
    td_scratch_deinit(&scratch);
}

static const char *const devices[] = {"/cpu:1", "/device:CPU:0", "/gpu:0", "/job:a/task:1", NULL};
static const message_words words[] = {{"op", op_names}, {"device", devices}, {0}};

MESSAGE_MUTATORS(&td__graph_def__descriptor, words)
