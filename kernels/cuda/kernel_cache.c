#include "kernels/cuda/kernel_cache.h"

#include "kernels/cuda/nvrtc.h"
#include "kernels/cuda/recipe.h"
#include "proto/base/list.h"
#include "proto/base/map.h"

#include <stdlib.h>

typedef struct entry {
    td_map_entry by_recipe;
    td_list by_use;
    td_recipe recipe;
    atomic_int users; /* it grows only under the lock */
    bool was_tried;   /* under the lock */
    atomic_bool is_compiled;
    td_cuda_module module;
    td_cuda_function function;
} entry;

struct td_kernel_cache {
    pthread_mutex_t mutex;
    td_map entries;
    td_list by_use; /* the most recent last */
};

td_status td_kernel_cache_create(td_kernel_cache **out_cache) {
    td_kernel_cache *cache = malloc(sizeof *cache);
    if (!cache) {
        return td_out_of_memory();
    }
    *cache = (td_kernel_cache){PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&cache->by_use);
    *out_cache = cache;
    return TD_OK;
}

static entry *take_out(td_kernel_cache *cache, entry *old) {
    td_map_remove(&cache->entries, &old->by_recipe);
    td_list_remove(&old->by_use);
    return old;
}

static void destroy_entry(entry *old, const td_gpu *gpu, bool may_unload) {
    CUmodule loaded = old->module.loaded[gpu->device->index];
    if (loaded && may_unload) {
        td_cuda.ModuleUnload(loaded);
    }
    free((void *)old->module.image);
    free(old);
}

void td_kernel_cache_destroy(td_kernel_cache *cache, td_gpu *gpu) {
    for (td_map_entry *first; cache && (first = td_map_first(&cache->entries));) {
        destroy_entry(take_out(cache, TD_CONTAINER(first, entry, by_recipe)), gpu, true);
    }
    free(cache);
}

/* Needs the lock. Returns the entry that made way, if one did. */
static entry *add(td_kernel_cache *cache, const td_recipe *recipe) {
    entry *added = calloc(1, sizeof *added);
    if (!added) {
        return NULL;
    }
    added->recipe = *recipe;
    added->function = (td_cuda_function){&added->module, "td_fused"};
    if (td_map_insert(&cache->entries, &added->by_recipe, &added->recipe, sizeof *recipe)) {
        return added;
    }
    td_list_append(&cache->by_use, &added->by_use);
    if (td_map_count(&cache->entries) <= TD_CACHED_KERNELS) {
        return NULL;
    }
    td_list *link = cache->by_use.next;
    while (TD_CONTAINER(link, entry, by_use)->users > 0) { /* at worst, it stops at the new one */
        link = link->next;
    }
    return take_out(cache, TD_CONTAINER(link, entry, by_use));
}

static td_status compile(entry *wanted, int architecture) {
    char *source = NULL;
    size_t size;
    FILE *stream = open_memstream(&source, &size);
    if (!stream) {
        return td_out_of_memory();
    }
    td_recipe_write(&wanted->recipe, wanted->function.name, stream);
    bool is_written = !ferror(stream);
    is_written &= fclose(stream) == 0;
    void *image = NULL;
    td_status status =
        is_written ? td_nvrtc_compile(source, architecture, &image) : td_out_of_memory();
    wanted->module.image = image;
    free(source);
    return status;
}

td_cuda_function *td_kernel_cache_acquire(td_gpu *gpu, const td_recipe *recipe) {
    td_kernel_cache *cache = gpu->kernels;
    pthread_mutex_lock(&cache->mutex);
    td_map_entry *known = td_map_find(&cache->entries, recipe, sizeof *recipe);
    if (!known) {
        entry *old = add(cache, recipe);
        pthread_mutex_unlock(&cache->mutex);
        if (old) { /* launches of it may be pending, or kept for replay */
            destroy_entry(old, gpu, old->is_compiled && td_cuda_drain(gpu) == TD_OK);
        }
        return NULL;
    }
    entry *found = TD_CONTAINER(known, entry, by_recipe);
    td_list_remove(&found->by_use);
    td_list_append(&cache->by_use, &found->by_use);
    found->users++;
    bool compiles = !found->was_tried;
    found->was_tried = true;
    pthread_mutex_unlock(&cache->mutex);

    if (compiles) {
        td_device_counters *counters = &gpu->device->counters;
        found->is_compiled = compile(found, gpu->architecture) == TD_OK;
        if (found->is_compiled) {
            counters->compilations++;
        } else if (counters->failed_compilations++ == 0) {
            gpu->warn(gpu->device, "runs ops one by one that it could have fused");
        }
    }
    if (!found->is_compiled) {
        found->users--;
        return NULL;
    }
    return &found->function;
}

void td_kernel_cache_release(td_cuda_function *function) {
    TD_CONTAINER(function, entry, function)->users--;
}
