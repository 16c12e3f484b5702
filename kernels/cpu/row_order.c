#include "kernels/cpu/row_order.h"

/* ---- Merging, for a list that is a few sorted ones end to end ---- */

/* Four rounds of merging cost about as much as the two or three digits that most rows have. */
enum { MOST_RUNS = 16 };

typedef struct runs {
    int64_t count;
    int64_t starts[MOST_RUNS + 1]; /* and then the end, if they are so few */
} runs;

/* Each step waits for the one before, so it works from both ends at once, as far as neither can run
 * off a run. No step branches: it would be guessed wrongly half the time. */
static td_status merge_runs(const td_kernel *kernel, td_row_entry *to, const td_row_entry *from,
                            int64_t begin, int64_t middle, int64_t end) {
    int64_t left = begin, right = middle, last_left = middle - 1, last_right = end - 1;
    int64_t shorter = middle - begin < end - middle ? middle - begin : end - middle;
    for (int64_t step = 0; step < shorter; step++) {
        TD_TRY(td_row_check_cancel(kernel, step));
        int64_t is_right = from[right].row < from[left].row;
        to[begin++] = from[left + (-is_right & (right - left))];
        right += is_right;
        left += 1 - is_right;
        int64_t is_left = from[last_right].row < from[last_left].row;
        to[--end] = from[last_right + (-is_left & (last_left - last_right))];
        last_left -= is_left;
        last_right -= 1 - is_left;
    }
    for (; begin < end; begin++) {
        TD_TRY(td_row_check_cancel(kernel, begin));
        bool is_right =
            left > last_left || (right <= last_right && from[right].row < from[left].row);
        to[begin] = from[is_right ? right++ : left++];
    }
    return TD_OK;
}

static td_status sort_by_merging(td_kernel *kernel, td_row_order *order, const runs *sorted) {
    td_row_entry *spare;
    TD_TRY(td_kernel_host_temporary(kernel, order->count, sizeof *spare, &spare));
    for (int64_t step = 1, count = sorted->count; step < count; step *= 2) {
        td_row_entry *unsorted = order->entries;
        for (int64_t run = 0; run < count; run += 2 * step) {
            int64_t middle = run + step < count ? run + step : count;
            int64_t end = middle + step < count ? middle + step : count;
            TD_TRY(merge_runs(kernel, spare, unsorted, sorted->starts[run], sorted->starts[middle],
                              sorted->starts[end]));
        }
        order->entries = spare;
        spare = unsorted;
    }
    return TD_OK;
}

/* ---- A radix sort, from the lowest digit up ---- */

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS }; /* their counts fit the L1 cache */

static td_status sort_by_digit(const td_kernel *kernel, td_row_entry *to, const td_row_entry *from,
                               int64_t count, int shift) {
    int64_t places[DIGITS] = {0};
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        places[from[i].row >> shift & (DIGITS - 1)]++;
    }
    int64_t earlier = 0;
    for (int digit = 0; digit < DIGITS; digit++) {
        int64_t size = places[digit];
        places[digit] = earlier;
        earlier += size;
    }
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        to[places[from[i].row >> shift & (DIGITS - 1)]++] = from[i];
    }
    return TD_OK;
}

/* `bits` has each bit that any row has. */
static td_status sort_by_digits(td_kernel *kernel, td_row_order *order, int64_t bits) {
    td_row_entry *spare;
    TD_TRY(td_kernel_host_temporary(kernel, order->count, sizeof *spare, &spare));
    for (int shift = 0; bits != 0; shift += DIGIT_BITS, bits >>= DIGIT_BITS) {
        td_row_entry *unsorted = order->entries;
        TD_TRY(sort_by_digit(kernel, spare, unsorted, order->count, shift));
        order->entries = spare;
        spare = unsorted;
    }
    return TD_OK;
}

td_status td_row_list_sort(td_kernel *kernel, const td_row_list *list, td_row_order *out_order) {
    td_row_entry *entries;
    TD_TRY(td_kernel_host_temporary(kernel, list->count, sizeof *entries, &entries));
    int64_t count = 0, bits = 0, previous = TD_NO_ROW;
    runs sorted = {1};
    for (int64_t i = 0; i < list->count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        int64_t row = list->rows[i];
        if (row != TD_NO_ROW) {
            if (sorted.count <= MOST_RUNS && row < previous) {
                sorted.starts[sorted.count++] = count;
            }
            previous = row;
            bits |= row;
            entries[count++] = (td_row_entry){row, i};
        }
    }
    *out_order = (td_row_order){entries, count, sorted.count == 1 && count == list->count};
    if (sorted.count > MOST_RUNS) {
        return sort_by_digits(kernel, out_order, bits);
    }
    sorted.starts[sorted.count] = count;
    return sorted.count == 1 ? TD_OK : sort_by_merging(kernel, out_order, &sorted);
}

/* ---- Renumbering ---- */

/* Sixty-four rows: which of them are named, and how many earlier rows are. */
typedef struct row_group {
    uint64_t named;
    int64_t earlier;
} row_group;

enum { GROUP_ROWS = 64 };

static td_status renumber_by_bitmap(td_kernel *kernel, const td_row_list *list, int64_t group_count,
                                    int64_t *out_count) {
    int64_t count = 0, *rows = list->rows;
    row_group *groups;
    TD_TRY(td_kernel_host_temporary(kernel, group_count, sizeof *groups, &groups));
    for (int64_t i = 0; i < group_count; i++) {
        groups[i].named = 0;
    }
    for (int64_t i = 0; i < list->count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        groups[rows[i] / GROUP_ROWS].named |= (uint64_t)1 << rows[i] % GROUP_ROWS;
    }
    for (row_group *group = groups; group < groups + group_count; group++) {
        group->earlier = count;
        count += __builtin_popcountll(group->named);
    }
    for (int64_t i = 0; i < list->count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        const row_group *group = &groups[rows[i] / GROUP_ROWS];
        uint64_t below = ((uint64_t)1 << rows[i] % GROUP_ROWS) - 1;
        rows[i] = group->earlier + __builtin_popcountll(group->named & below);
    }
    *out_count = count;
    return TD_OK;
}

static td_status renumber_by_sorting(td_kernel *kernel, const td_row_list *list,
                                     int64_t *out_count) {
    td_row_order order;
    TD_TRY(td_row_list_sort(kernel, list, &order));
    int64_t count = 0;
    for (int64_t i = 0; i < order.count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        count += i == 0 || order.entries[i].row != order.entries[i - 1].row;
        list->rows[order.entries[i].position] = count - 1;
    }
    *out_count = count;
    return TD_OK;
}

td_status td_row_list_renumber(td_kernel *kernel, const td_row_list *list, int64_t limit,
                               int64_t *out_count) {
    /* A bitmap takes fewer passes, but grows with the limit. */
    int64_t group_count = limit / GROUP_ROWS + 1;
    return group_count <= list->count ? renumber_by_bitmap(kernel, list, group_count, out_count)
                                      : renumber_by_sorting(kernel, list, out_count);
}
