/* Readers, which take the names of their files from a queue. */
#include "kernels/files/reader.h"

#include "kernels/ops/families.h"
#include "kernels/ops/queue.h"
#include "kernels/ops/queue_order.h"

#include <inttypes.h>

/* ---- Making one ---- */

enum { CONTAINER, SHARED_NAME, FIRST_OPTION };

typedef struct recipe_context {
    td_reader_rules rules;
    td_memory *memory;
} recipe_context;

static td_status create_reader(const void *context, const char *name, td_resource **out_resource) {
    const recipe_context *wanted = context;
    return td_reader_create(name, &wanted->rules, wanted->memory, out_resource);
}

static td_status check_reader(const void *context, const td_resource *resource) {
    const td_reader_rules *wanted = &((const recipe_context *)context)->rules;
    const td_reader_rules *held = &((const td_reader *)resource)->rules;
    const td_records_format *a = &wanted->format, *b = &held->format;
    if (wanted->gives_names != held->gives_names || a->kind != b->kind ||
        a->compression != b->compression || a->header_lines != b->header_lines ||
        a->header_bytes != b->header_bytes || a->record_bytes != b->record_bytes ||
        a->footer_bytes != b->footer_bytes || a->hop_bytes != b->hop_bytes) {
        return td_invalid("reader \"%s\" exists already, for another format", resource->name);
    }
    return TD_OK;
}

static td_status open_reader(td_kernel *kernel, td_reader_rules rules) {
    recipe_context context = {rules, kernel->device->host_memory};
    td_resource_recipe recipe = {&td_reader_type, create_reader, &context, check_reader};
    return td_state_open(kernel, kernel->attrs[CONTAINER].text, kernel->attrs[SHARED_NAME].text,
                         &recipe);
}

static td_status open_lines(td_kernel *kernel) {
    td_records_format format = {TD_RECORDS_LINES,
                                .header_lines = kernel->attrs[FIRST_OPTION].integer,
                                .keeps_inner_returns = true};
    return open_reader(kernel, (td_reader_rules){format});
}

static td_status open_tfrecords(td_kernel *kernel) {
    td_records_format format = {TD_RECORDS_TFRECORD};
    TD_TRY(td_compression_parse(kernel->attrs[FIRST_OPTION].text, &format.compression));
    return open_reader(kernel, (td_reader_rules){format});
}

static td_status open_fixed(td_kernel *kernel) {
    enum { ENCODING = FIRST_OPTION, HEADER_BYTES, RECORD_BYTES, FOOTER_BYTES, HOP_BYTES };
    const td_attr *attrs = kernel->attrs;
    td_records_format format = {
        TD_RECORDS_FIXED_LENGTH,
        .header_bytes = attrs[HEADER_BYTES].integer,
        .record_bytes = attrs[RECORD_BYTES].integer,
        .footer_bytes = attrs[FOOTER_BYTES].integer,
        .hop_bytes = attrs[HOP_BYTES].integer,
    };
    TD_TRY(td_compression_parse(attrs[ENCODING].text, &format.compression));
    return open_reader(kernel, (td_reader_rules){format});
}

static td_status open_whole(td_kernel *kernel) {
    return open_reader(kernel, (td_reader_rules){{TD_RECORDS_WHOLE_FILE}});
}

static td_status open_identity(td_kernel *kernel) {
    return open_reader(kernel, (td_reader_rules){{TD_RECORDS_WHOLE_FILE}, .gives_names = true});
}

/* ---- Reading ---- */

enum { READER, QUEUE, NUM_RECORDS };
enum { KEYS, RECORDS };
enum { RECORD_NANOSECONDS = 500 };

static td_reader *reader_of(const td_kernel *kernel) {
    return (td_reader *)kernel->inputs[READER].resource;
}

static td_status check_handle(td_kernel *kernel) {
    td_reader *reader;
    return td_state_from(kernel, &td_reader_type, (void *)&reader);
}

static td_status read_shape(td_kernel *kernel) {
    TD_TRY(check_handle(kernel));
    const td_resource *queue = kernel->inputs[QUEUE].resource;
    if (queue->type != &td_queue_type || queue->component_count != 1 ||
        queue->components[0].dtype != TD_STRING) {
        return td_invalid("a reader needs a queue of single strings, which %s \"%s\" is not",
                          queue->type->kind, queue->name);
    }
    return td_dequeue_shape(kernel);
}

static td_status read_many_shape(td_kernel *kernel) {
    int64_t count;
    TD_TRY(td_kernel_read_scalar(kernel, NUM_RECORDS, "num_records", &count));
    if (count < 0) {
        return td_invalid("num_records must not be negative, but is %" PRId64, count);
    }
    return read_shape(kernel);
}

/* The name goes straight from the queue into the reader, so an op that ends here loses none. */
static td_status take_name(const td_kernel *kernel, td_value *out_name) {
    td_queue *queue = (td_queue *)kernel->inputs[QUEUE].resource;
    td_queue_contents contents;
    int64_t count;
    TD_TRY(td_queue_await_elements(queue, kernel->waiter, 1, false, &count));
    TD_TRY(td_queue_check_out(queue, kernel->waiter, kernel->scope->may_block, &contents));
    td_queue_choose(queue, &contents, 1);
    td_value name = td_value_share(td_queue_chosen(queue, &contents, 0));
    td_queue_drop_chosen(queue, &contents, 1);
    td_queue_check_in(queue, kernel->waiter, &contents);
    if (td_value_count(&name) != 1) {
        td_value_deinit(&name);
        return td_invalid("a file's name must be one string, but the queue gave %s",
                          td_shape_text(&name.shape).text);
    }
    *out_name = name;
    return TD_OK;
}

/* Goes through as many files as it takes to find a record. */
static td_status await_record(const td_kernel *kernel, td_reader *reader, td_reading *out_reading) {
    do {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(td_value_is_empty(&reader->name) ? take_name(kernel, &reader->name) : TD_OK);
        TD_TRY(td_reader_peek(reader, kernel->cancel, kernel->scope->may_block, out_reading));
    } while (!out_reading->record.data);
    return TD_OK;
}

static td_status take_batch(td_kernel *kernel, td_reader *reader, const td_shape *shape) {
    return td_reader_take_batch(reader, shape, &kernel->outputs[KEYS], &kernel->outputs[RECORDS]);
}

static td_status read_one(td_kernel *kernel, td_reader *reader) {
    if (td_reader_batch_size(reader) > 0) {
        return kernel->scope->may_block ? take_batch(kernel, reader, &(td_shape){0}) : TD_DEFERRED;
    }
    td_reading reading;
    TD_TRY(await_record(kernel, reader, &reading));
    for (int i = KEYS; i <= RECORDS; i++) {
        TD_TRY(td_value_init_from(&kernel->outputs[i], kernel->device->host_memory, TD_STRING,
                                  &(td_shape){0}, i == KEYS ? &reading.key : &reading.record));
    }
    td_reader_take(reader);
    return TD_OK;
}

/* As in TensorFlow, a batch stays within one file. So it never waits with records in hand. */
static td_status gather(const td_kernel *kernel, td_reader *reader, int64_t wanted) {
    td_reading reading;
    while (td_reader_batch_size(reader) < wanted) {
        if (td_reader_batch_size(reader) == 0) {
            TD_TRY(await_record(kernel, reader, &reading));
        } else if (!td_value_is_empty(&reader->name)) {
            TD_TRY(td_reader_peek(reader, kernel->cancel, true, &reading));
        }
        if (td_value_is_empty(&reader->name)) {
            break;
        }
        TD_TRY(td_reader_gather(reader, &reading));
    }
    return TD_OK;
}

static td_status read_many(td_kernel *kernel, td_reader *reader) {
    TD_TRY(kernel->scope->may_block ? TD_OK : TD_DEFERRED);
    int64_t wanted = td_value_index(&kernel->inputs[NUM_RECORDS], 0);
    td_status status = gather(kernel, reader, wanted);
    int64_t count = td_reader_batch_size(reader);
    /* The records before any damage are good, and the next read reports it. */
    TD_TRY(status == TD_DATA_LOSS && count > 0 ? TD_OK : status);
    return take_batch(kernel, reader, &(td_shape){1, {count < wanted ? count : wanted}});
}

static td_status reset(td_kernel *kernel, td_reader *reader) {
    (void)kernel;
    td_reader_reset(reader);
    return TD_OK;
}

static td_status with_lock(td_kernel *kernel, td_status (*work)(td_kernel *, td_reader *)) {
    td_reader *reader = reader_of(kernel);
    TD_TRY(td_reader_lock(reader, kernel->scope->may_block));
    td_status status = work(kernel, reader);
    td_reader_unlock(reader);
    return status;
}

static td_status read_run(td_kernel *kernel) {
    return with_lock(kernel, read_one);
}

static td_status read_many_run(td_kernel *kernel) {
    return with_lock(kernel, read_many);
}

static td_status reset_run(td_kernel *kernel) {
    return with_lock(kernel, reset);
}

static td_status record_count_run(td_kernel *kernel) {
    *(int64_t *)td_value_data(&kernel->outputs[0]) = reader_of(kernel)->record_count;
    return TD_OK;
}

static td_status file_count_run(td_kernel *kernel) {
    *(int64_t *)td_value_data(&kernel->outputs[0]) = reader_of(kernel)->file_count;
    return TD_OK;
}

static double read_cost(const td_kernel *kernel) {
    (void)kernel;
    return RECORD_NANOSECONDS;
}

#define MAKER(name, summary, attrs, open)                                                          \
    {                                                                                              \
        name, summary, NULL, "reader_handle: resource", TD_STATE_NAME_ATTRS attrs, TD_OP_STATEFUL, \
            open                                                                                   \
    }
#define USER(name, summary, inputs, outputs, flags, shape, run)                                    \
    {                                                                                              \
        name, summary, "reader_handle: resource" inputs, outputs, NULL,                            \
            TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT | (flags), shape, {run}, read_cost               \
    }

static const td_op ops[] = {
    MAKER("TextLineReaderV2", "A reader of the lines of files.", ", skip_header_lines: int = 0",
          open_lines),
    MAKER("TFRecordReaderV2", "A reader of TFRecord files.", ", compression_type: string = \"\"",
          open_tfrecords),
    MAKER("FixedLengthRecordReaderV2", "A reader of files whose records have one size.",
          ", encoding: string = \"\", header_bytes: int = 0, record_bytes: int, "
          "footer_bytes: int = 0, hop_bytes: int = 0",
          open_fixed),
    MAKER("WholeFileReaderV2", "A reader whose records are whole files.", "", open_whole),
    MAKER("IdentityReaderV2", "A reader whose records are the names in its queue.", "",
          open_identity),
    USER("ReaderReadV2", "The next record, waiting for a file's name if need be.",
         ", queue_handle: resource", "key: string, value: string", TD_OP_MAY_WAIT, read_shape,
         read_run),
    USER("ReaderReadUpToV2", "The next records, or fewer at the end of a file.",
         ", queue_handle: resource, num_records: host int64", "keys: string, values: string",
         TD_OP_MAY_WAIT, read_many_shape, read_many_run),
    USER("ReaderNumRecordsProducedV2", "How many records a reader has given.", "",
         "records_produced: int64", 0, check_handle, record_count_run),
    USER("ReaderNumWorkUnitsCompletedV2", "How many files a reader has finished.", "",
         "units_completed: int64", 0, check_handle, file_count_run),
    USER("ReaderResetV2", "Drops a reader's current file, and zeroes its counts.", "", NULL, 0,
         check_handle, reset_run),
};

TD_OP_FAMILY(reader, "Readers", ops);
