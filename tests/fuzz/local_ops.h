/* Runs single ops in the sandbox, with no graph, for targets that read what ops or daemons store.
 */
#pragma once

#include "handles/store.h"
#include "kernels/files/root.h"
#include "kernels/kernel.h"
#include "tests/fuzz/fuzzer.h"

enum { LOCAL_MEMORY_LIMIT = 4 << 20 };

void local_setup(void);
td_device *local_device(void);
/* Of the host, and outside the limit. The values that a target makes are there. */
td_memory *local_unlimited_memory(void);
td_wakeup local_wakeup(void); /* it does nothing */

/* Every value and attribute that is made here lasts until this, which aborts if a buffer leaked. */
void local_forget_values(void);

#define SHAPE(...) ((td_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define SCALAR ((td_shape){0})

/* Takes the value. */
td_value *local_keep(td_value value);
td_value *local_tensor(td_dtype dtype, td_shape shape, const void *elements);
/* Elements that count up from `first`. NULL if it would be large. */
td_value *local_sample(td_dtype dtype, td_shape shape, int first);
td_value *local_text(const char *text); /* a scalar */

/* A list of the components' dtypes, and one of their shapes. */
td_attr local_dtypes(const td_component *components, int count);
td_attr local_shapes(const td_component *components, int count);

typedef struct local_values {
    td_value *const *items;
    size_t count;
} local_values;

#define INPUTS(...)                                                                                \
    ((local_values){(td_value *const[]){__VA_ARGS__},                                              \
                    sizeof((td_value *const[]){__VA_ARGS__}) / sizeof(td_value *)})

/* `store` and `out_outputs` may be NULL. An op that would wait gives up, with TD_PARKED. */
TD_CHECKED td_status local_run(td_store *store, const char *op, local_values inputs, td_attrs attrs,
                               local_values *out_outputs);

/* Of the dtype, the shape and the elements. */
uint64_t local_hash(const td_value *value);

/* Cuts an input into parts at each PART_MARK: gives the first, and leaves `rest` after it. */
#define PART_MARK "\n<<part>>\n"
td_string take_part(td_string *rest);

/* Within fuzz_folder. */
td_path path_in_folder(const char *name);
