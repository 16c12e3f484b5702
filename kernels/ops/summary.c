/* Ops that make the Summary messages which TensorBoard shows. The client writes them to files. */
#include "kernels/cpu/convert.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "proto/summary.pb-c.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TAGS, VALUES };

static td_status write_summary(td_kernel *kernel, Td__SummaryValue **values, size_t count) {
    Td__Summary summary = TD__SUMMARY__INIT;
    summary.n_value = count;
    summary.value = values;
    uint8_t *bytes;
    TD_TRY(td_record_allocate(kernel, "summary", td__summary__get_packed_size(&summary), &bytes));
    td__summary__pack(&summary, bytes);
    return TD_OK;
}

static Td__SummaryValue tagged(td_string tag) {
    Td__SummaryValue value = TD__SUMMARY_VALUE__INIT;
    value.has_tag = tag.size > 0;
    value.tag = (ProtobufCBinaryData){tag.size, (uint8_t *)tag.data};
    return value;
}

static td_status summary_shape(td_kernel *kernel) {
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

/* ---- ScalarSummary ---- */

static td_status scalar_shape(td_kernel *kernel) {
    const td_shape *tags = &kernel->inputs[TAGS].shape, *values = &kernel->inputs[VALUES].shape;
    if (!td_shape_equal(tags, values)) {
        return td_invalid("tags and values must have the same shape, not %s and %s",
                          td_shape_text(tags).text, td_shape_text(values).text);
    }
    return summary_shape(kernel);
}

static td_status scalar_run(td_kernel *kernel) {
    const td_string *tags = td_value_data(&kernel->inputs[TAGS]);
    const td_value *input = &kernel->inputs[VALUES];
    int64_t count = td_value_count(input);
    float *numbers;
    Td__SummaryValue *values, **list;
    TD_TRY(td_kernel_temporary(kernel, count, sizeof *numbers, &numbers));
    TD_TRY(td_kernel_temporary(kernel, count, sizeof *values, &values));
    TD_TRY(td_kernel_temporary(kernel, count, sizeof(Td__SummaryValue *), &list));
    td_convert(numbers, TD_FLOAT32, td_value_data(input), input->dtype, count);
    for (int64_t i = 0; i < count; i++) {
        values[i] = tagged(tags[i]);
        values[i].has_simple_value = true;
        values[i].simple_value = numbers[i];
        list[i] = &values[i];
    }
    return write_summary(kernel, list, (size_t)count);
}

/* ---- HistogramSummary ---- */

/* TensorFlow's buckets grow by a tenth from 1e-12 to 1e20, on each side of zero. One more on each
 * side takes the rest. */
enum { SIDE_BUCKETS = 775, BUCKETS = 2 * SIDE_BUCKETS + 1 };
enum { BLOCK = 1024 }; /* values that are widened at a time */

typedef struct histogram {
    double limits[BUCKETS], counts[BUCKETS];
    double min, max, count, sum, sum_squares;
} histogram;

/* `tally` starts zeroed. */
static void histogram_init(histogram *tally) {
    double limit = 1e-12;
    for (int i = 1; i <= SIDE_BUCKETS; i++) {
        tally->limits[SIDE_BUCKETS + i] = i < SIDE_BUCKETS ? limit : DBL_MAX;
        tally->limits[SIDE_BUCKETS - i] = -tally->limits[SIDE_BUCKETS + i];
        limit *= 1.1;
    }
    tally->min = DBL_MAX;
    tally->max = -DBL_MAX;
}

static void histogram_add(histogram *tally, double number) {
    /* The first limit above the number, or else the last; with no branch to mispredict. */
    int first = 0;
    for (int span = BUCKETS; span > 1; span -= span / 2) {
        first += tally->limits[first + span / 2 - 1] <= number ? span / 2 : 0;
    }
    tally->counts[first]++;
    tally->min = number < tally->min ? number : tally->min;
    tally->max = number > tally->max ? number : tally->max;
    tally->count++;
    tally->sum += number;
    tally->sum_squares += number * number;
}

/* Makes one bucket of each run of empty ones, and returns how many are left. */
static size_t histogram_compact(histogram *tally) {
    size_t kept = 0;
    for (int i = 0; i < BUCKETS; i++) {
        if (tally->counts[i] > 0 || i == BUCKETS - 1 || tally->counts[i + 1] > 0) {
            tally->limits[kept] = tally->limits[i];
            tally->counts[kept++] = tally->counts[i];
        }
    }
    return kept;
}

static bool is_written(double number) {
    return number != 0 || signbit(number);
}

static td_status write_histogram(td_kernel *kernel, td_string tag, histogram *tally) {
    Td__Histogram message = TD__HISTOGRAM__INIT;
    message.has_min = is_written(message.min = tally->min);
    message.has_max = is_written(message.max = tally->max);
    message.has_count = is_written(message.count = tally->count);
    message.has_sum = is_written(message.sum = tally->sum);
    message.has_sum_squares = is_written(message.sum_squares = tally->sum_squares);
    message.n_bucket = message.n_bucket_limit = histogram_compact(tally);
    message.bucket_limit = tally->limits;
    message.bucket = tally->counts;
    Td__SummaryValue value = tagged(tag), *list = &value;
    value.histogram = &message;
    return write_summary(kernel, &list, 1);
}

static td_status histogram_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, TAGS, "tag", 0));
    return summary_shape(kernel);
}

static td_status histogram_run(td_kernel *kernel) {
    const td_string *tag = td_value_data(&kernel->inputs[TAGS]);
    const td_value *input = &kernel->inputs[VALUES];
    histogram *tally = td_scratch_array(&kernel->scratch, 1, sizeof *tally);
    if (!tally) {
        return td_out_of_memory();
    }
    histogram_init(tally);
    const char *elements = td_value_data(input);
    for (int64_t done = 0, count = td_value_count(input); done < count; done += BLOCK) {
        TD_TRY(td_cancel_check(kernel->cancel));
        double numbers[BLOCK];
        int64_t length = count - done < BLOCK ? count - done : BLOCK;
        td_convert(numbers, TD_FLOAT64, elements + done * td_dtype_size(input->dtype), input->dtype,
                   length);
        for (int64_t i = 0; i < length; i++) {
            if (!isfinite(numbers[i])) {
                return td_invalid("histogram \"%s\" cannot hold %s", td_record_quote(*tag).text,
                                  isnan(numbers[i]) ? "NaN" : "infinity");
            }
            histogram_add(tally, numbers[i]);
        }
    }
    return write_histogram(kernel, *tag, tally);
}

static double histogram_cost(const td_kernel *kernel) {
    return 4.0 * BUCKETS + 20.0 * (double)td_value_count(&kernel->inputs[VALUES]) +
           (double)kernel->inputs[TAGS].buffer->size;
}

/* ---- MergeSummary ---- */

/* The tags of the summaries so far. While `items` is NULL they are only measured. */
typedef struct tag_list {
    td_string *items;
    char *text;
    size_t count, text_size;
} tag_list;

static td_status add_tags(tag_list *tags, td_string serialized, td_scratch *scratch) {
    Td__Summary *summary;
    TD_TRY(td_record_unpack(&td__summary__descriptor, serialized, scratch, &summary));
    for (size_t i = 0; i < summary->n_value; i++) {
        ProtobufCBinaryData tag = summary->value[i]->tag;
        if (tag.len > 0 && tags->items) {
            char *copy = memcpy(tags->text + tags->text_size, tag.data, tag.len);
            tags->items[tags->count] = (td_string){copy, tag.len};
        }
        tags->count += tag.len > 0;
        tags->text_size += tag.len;
    }
    return TD_OK;
}

static td_status list_tags(const td_kernel *kernel, tag_list *tags) {
    for (int input = 0; input < kernel->input_count; input++) {
        const td_string *summaries = td_value_data(&kernel->inputs[input]);
        for (int64_t i = 0; i < td_value_count(&kernel->inputs[input]); i++) {
            TD_TRY(td_cancel_check(kernel->cancel));
            td_scratch scratch = {0};
            td_status status = add_tags(tags, summaries[i], &scratch);
            td_scratch_deinit(&scratch);
            TD_TRY(td_annotate(status, "input %d", input));
        }
    }
    return TD_OK;
}

static td_status check_tags(td_kernel *kernel) {
    tag_list measured = {0}, tags = {0};
    TD_TRY(list_tags(kernel, &measured));
    TD_TRY(td_kernel_temporary(kernel, (int64_t)measured.count, sizeof *tags.items, &tags.items));
    TD_TRY(td_kernel_temporary(kernel, (int64_t)measured.text_size, 1, &tags.text));
    TD_TRY(list_tags(kernel, &tags));
    if (tags.count > 1) {
        qsort(tags.items, tags.count, sizeof *tags.items, td_record_compare_keys);
    }
    for (size_t i = 1; i < tags.count; i++) {
        if (td_record_compare_keys(&tags.items[i - 1], &tags.items[i]) == 0) {
            return td_invalid("two summaries have the tag \"%s\"",
                              td_record_quote(tags.items[i]).text);
        }
    }
    return TD_OK;
}

/* Joining the bytes of messages joins their lists, whatever kinds of value those hold. */
static td_status merge_run(td_kernel *kernel) {
    size_t size = 0;
    for (int input = 0; input < kernel->input_count; input++) {
        size += td_record_total_size(&kernel->inputs[input]);
    }
    uint8_t *out;
    TD_TRY(td_record_allocate(kernel, "summary", size, &out));
    TD_TRY(check_tags(kernel));
    for (int input = 0; input < kernel->input_count; input++) {
        const td_string *summaries = td_value_data(&kernel->inputs[input]);
        for (int64_t i = 0; i < td_value_count(&kernel->inputs[input]); i++) {
            if (summaries[i].size > 0) {
                memcpy(out, summaries[i].data, summaries[i].size);
                out += summaries[i].size;
            }
        }
    }
    return TD_OK;
}

static const td_op ops[] = {
    {
        .name = "ScalarSummary",
        .summary = "A serialized Summary with one number for each tag.",
        .inputs = "tags: string, values: T",
        .outputs = "summary: string",
        .attrs = "T: real",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = scalar_shape,
        .run = {scalar_run},
    },
    {
        .name = "HistogramSummary",
        .summary = "A serialized Summary with a histogram of values, which must be finite.",
        .inputs = "tag: string, values: T",
        .outputs = "summary: string",
        .attrs = "T: real = float32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = histogram_shape,
        .run = {histogram_run},
        .cost = histogram_cost,
    },
    {
        .name = "MergeSummary",
        .summary = "One serialized Summary with the values of many, whose tags must differ.",
        .inputs = "inputs: N * string",
        .outputs = "summary: string",
        .attrs = "N: int",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = summary_shape,
        .run = {merge_run},
        .cost = td_record_cost,
    },
};

TD_OP_FAMILY(summary, "Summaries", ops);
