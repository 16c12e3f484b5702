#include "daemon/graph/plan_cache.h"

#include "daemon/graph/frame.h"
#include "proto/base/error.h"

#include <stdalign.h>
#include <string.h>

/* A script that builds new nodes for each run must not fill the daemon with its old plans. */
enum { MAX_PLANS = 1024, MAX_PLANS_SIZE = 128 << 20 };

/* The three counts, then every name with its terminator. */
static td_status make_key(const td_plan_request *request, td_scratch *scratch, td_string *out_key) {
    const td_names lists[] = {request->feeds, request->fetches, request->targets};
    const size_t counts[] = {lists[0].count, lists[1].count, lists[2].count};
    size_t size = sizeof counts;
    for (size_t list = 0; list < TD_LENGTH(lists); list++) {
        for (size_t i = 0; i < counts[list]; i++) {
            size += strlen(lists[list].items[i]) + 1;
        }
    }
    char *key = td_scratch_allocate(scratch, size);
    if (!key) {
        return td_out_of_memory();
    }
    char *end = mempcpy(key, counts, sizeof counts);
    for (size_t list = 0; list < TD_LENGTH(lists); list++) {
        for (size_t i = 0; i < counts[list]; i++) {
            end = stpcpy(end, lists[list].items[i]) + 1;
        }
    }
    *out_key = (td_string){key, size};
    return TD_OK;
}

static size_t footprint(const td_plan *plan) {
    size_t size = plan->scratch.total + td_frame_size(plan);
    for (const td_graph_loop *loop = plan->loops; loop; loop = loop->older) {
        size += loop->plan->scratch.total + td_frame_size(loop->plan);
    }
    return size;
}

static void evict_oldest(td_program *program) {
    td_plan *plan = TD_CONTAINER(td_list_pop(&program->plans_by_use), td_plan, by_use);
    td_map_remove(&program->plans, &plan->by_key);
    program->plans_size -= footprint(plan);
    td_plan_release(plan);
}

td_status td_plan_cache_make_room(td_program *program, td_graph_charge *charge, size_t size) {
    td_status status;
    while ((status = td_graph_charge_raise(charge, size)) != TD_OK && program->plans.head) {
        evict_oldest(program);
    }
    return status;
}

td_status td_plan_charge(td_program *program, td_plan *plan) {
    td_graph_charge_init(&plan->charge, program->charge.host, program->charge.account);
    return td_annotate(
        td_plan_cache_make_room(program, &plan->charge, sizeof *plan + footprint(plan)),
        "the plan");
}

/* On success the cache has the plan's reference. */
static td_status insert(td_program *program, td_plan *plan, td_string key) {
    const char *kept = td_scratch_copy(&plan->scratch, key.data, key.size);
    if (!kept) {
        return td_out_of_memory();
    }
    while (program->plans.head && (td_map_count(&program->plans) >= MAX_PLANS ||
                                   program->plans_size + footprint(plan) > MAX_PLANS_SIZE)) {
        evict_oldest(program);
    }
    TD_TRY(td_plan_charge(program, plan));
    TD_TRY(td_map_insert(&program->plans, &plan->by_key, kept, key.size));
    program->plans_size += footprint(plan);
    return TD_OK;
}

static td_status get(td_program *program, const td_plan_request *request, td_string key,
                     bool may_block, td_plan **out_plan) {
    td_plan *plan;
    td_map_entry *entry = td_map_find(&program->plans, key.data, key.size);
    if (entry) {
        plan = TD_CONTAINER(entry, td_plan, by_key);
        td_list_remove(&plan->by_use);
    } else if (!may_block) {
        return TD_DEFERRED;
    } else {
        TD_TRY(td_plan_compile(program, request, &plan));
        td_status status = insert(program, plan, key);
        if (status != TD_OK) {
            td_plan_release(plan);
            return status;
        }
    }
    td_list_append(&program->plans_by_use, &plan->by_use);
    plan->references++;
    *out_plan = plan;
    return TD_OK;
}

td_status td_plan_cache_get(td_program *program, const td_plan_request *request, bool may_block,
                            td_plan **out_plan) {
    alignas(max_align_t) char space[1024];
    td_scratch scratch;
    td_scratch_init(&scratch, space, sizeof space);
    td_string key;
    td_status status = make_key(request, &scratch, &key);
    if (status == TD_OK && (may_block ? pthread_mutex_lock(&program->mutex)
                                      : pthread_mutex_trylock(&program->mutex)) != 0) {
        status = TD_DEFERRED;
    }
    if (status == TD_OK) {
        status = get(program, request, key, may_block, out_plan);
        pthread_mutex_unlock(&program->mutex);
    }
    td_scratch_deinit(&scratch);
    return status;
}

void td_plan_cache_clear(td_program *program) {
    while (program->plans.head) {
        evict_oldest(program);
    }
}
