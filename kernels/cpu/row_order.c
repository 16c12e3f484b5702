#include "kernels/cpu/row_order.h"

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
static td_status sort_entries(td_kernel *kernel, td_row_order *order, int64_t bits) {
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
    int64_t count = 0, bits = 0;
    bool is_sorted = true;
    for (int64_t i = 0; i < list->count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        int64_t row = list->rows[i];
        if (row != TD_NO_ROW) {
            is_sorted &= count == 0 || entries[count - 1].row <= row;
            bits |= row;
            entries[count++] = (td_row_entry){row, i};
        }
    }
    *out_order = (td_row_order){entries, count, is_sorted && count == list->count};
    return is_sorted ? TD_OK : sort_entries(kernel, out_order, bits);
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
