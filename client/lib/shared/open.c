/* Opening and ending a td_shared. */
#include "client/lib/shared/shared.h"

#include "client/lib/tensor.h"
#include "proto/base/article.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The outputs of _DescribeResource, and the columns of the last. */
enum { KIND, SERIAL, COMPONENTS, DESCRIPTION_SIZE };
enum { DTYPE, RANK, DIMENSIONS, ROW_SIZE = DIMENSIONS + TD_MAX_RANK };

enum { MOST_ATTRIBUTES = 8 };

static td_output *add_maker(td_graph *graph, const char *name, const td_shared_plan *plan) {
    td_attribute attributes[MOST_ATTRIBUTES] = {td_attribute_string("shared_name", name)};
    memcpy(attributes + 1, plan->attributes, plan->attribute_count * sizeof *attributes);
    return td_apply(graph, plan->op, NULL, 0, NULL, 1 + plan->attribute_count, attributes);
}

/* In a graph of its own, so that the node that makes the resource can never run again. */
static td_status describe(td_session *session, const char *name, const td_shared_plan *plan,
                          td_tensor *out_description[DESCRIPTION_SIZE]) {
    td_graph *graph;
    TD_TRY(td_graph_create(session, &graph));
    td_output *maker = plan->op ? add_maker(graph, name, plan) : NULL;
    td_output *kind =
        td_apply_after(graph, "_DescribeResource", NULL, 0, NULL,
                       TD_ATTRIBUTES(td_attribute_string("name", name)), maker ? 1 : 0, &maker);
    td_status status = td_run(
        graph,
        TD_STEP(TD_FETCHES(kind, td_output_at(kind, SERIAL), td_output_at(kind, COMPONENTS))),
        out_description);
    td_graph_destroy(graph);
    return status;
}

static td_status read_kind(td_shared *shared, const td_shared_plan *plan, const td_tensor *tensor) {
    if (tensor->layout.dtype != TD_STRING || tensor->layout.count != 1 || !tensor->contents) {
        return td_fail(TD_INTERNAL, "the daemon did not say of what kind it is");
    }
    const td_string *text = tensor->contents->data;
    shared->kind = td_scratch_copy(&shared->kept, text->data, text->size);
    if (!shared->kind) {
        return td_out_of_memory();
    }
    bool is_wanted = strcmp(shared->kind, plan->kind) == 0 ||
                     (plan->other_kind && strcmp(shared->kind, plan->other_kind) == 0);
    return is_wanted ? TD_OK
                     : td_invalid("that name is %s %s's", td_article(shared->kind), shared->kind);
}

static td_status read_components(td_shared *shared, td_tensor *tensor) {
    size_t count = td_tensor_count(tensor) / ROW_SIZE;
    int64_t *row = td_scratch_array(&shared->kept, count, ROW_SIZE * sizeof *row);
    shared->components = td_scratch_array(&shared->kept, count, sizeof *shared->components);
    if (!row || !shared->components) {
        return td_out_of_memory();
    }
    TD_TRY(td_tensor_read(tensor, TD_INT64, count * ROW_SIZE, row));
    for (size_t i = 0; i < count; i++, row += ROW_SIZE) {
        shared->components[i] = (td_spec){row[DTYPE], (int)row[RANK], row + DIMENSIONS};
    }
    shared->component_count = count;
    return TD_OK;
}

static td_status read_description(td_shared *shared, const td_shared_plan *plan,
                                  td_tensor *const description[DESCRIPTION_SIZE]) {
    int64_t serial;
    TD_TRY(read_kind(shared, plan, description[KIND]));
    TD_TRY(read_components(shared, description[COMPONENTS]));
    TD_TRY(td_tensor_read(description[SERIAL], TD_INT64, 1, &serial));
    shared->handle = td_apply(shared->graph, "_FindResource", NULL, 0, NULL,
                              TD_ATTRIBUTES(td_attribute_string("name", shared->name),
                                            td_attribute_int("serial", serial)));
    shared->ref = td_output_at(shared->handle, 1);
    return TD_OK;
}

static td_status build(td_shared *shared, td_session *session, const char *name,
                       const td_shared_plan *plan) {
    shared->name = td_scratch_string(&shared->kept, name);
    TD_TRY(shared->name ? td_graph_create(session, &shared->graph) : td_out_of_memory());
    td_graph_set_device(shared->graph, "CPU:0");
    shared->graph->timeouts_are_for_waits = true;

    td_tensor *description[DESCRIPTION_SIZE];
    TD_TRY(describe(session, name, plan, description));
    td_status status = read_description(shared, plan, description);
    for (size_t i = 0; i < DESCRIPTION_SIZE; i++) {
        td_tensor_release(description[i]);
    }
    TD_TRY(status);
    TD_TRY(plan->define(shared, plan->context));
    return td_graph_flush(shared->graph);
}

td_status td_shared_open(td_session *session, const char *name, const td_shared_plan *plan,
                         td_shared **out_shared) {
    TD_TRY(td_text_require(name, "name"));
    td_shared *shared = malloc(sizeof *shared);
    if (!shared) {
        return td_out_of_memory();
    }
    *shared = (td_shared){.lock = PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&shared->interrupted);
    td_status status = td_shared_explain(plan->kind, name, build(shared, session, name, plan));
    if (status != TD_OK) {
        td_shared_destroy(shared);
        return status;
    }
    *out_shared = shared;
    return TD_OK;
}

td_status td_components_attributes(size_t count, const td_spec *components,
                                   td_attribute out_attributes[2]) {
    if (count == 0 || count > INT_MAX || !components) {
        return td_invalid("an element cannot have %zu components%s", count,
                          count && !components ? " that are NULL" : "");
    }
    bool has_shapes = false;
    for (size_t i = 0; i < count; i++) {
        has_shapes |= components[i].rank != TD_UNKNOWN_SIZE;
    }
    out_attributes[0] = td_attribute_dtypes("component_types", count, components);
    out_attributes[1] = td_attribute_shapes("shapes", has_shapes ? count : 0, components);
    return TD_OK;
}

void td_shared_destroy(td_shared *shared) {
    if (shared) {
        td_shared_forget_takes(shared);
        td_graph_destroy(shared->graph);
        td_scratch_deinit(&shared->kept);
        free(shared);
    }
}

const char *td_shared_kind(const td_shared *shared) {
    return shared->kind;
}

size_t td_shared_component_count(const td_shared *shared) {
    return shared->component_count;
}

const td_spec *td_shared_components(const td_shared *shared) {
    return shared->components;
}
