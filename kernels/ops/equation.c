#include "kernels/ops/equation.h"

#include "proto/base/error.h"

#include <assert.h>
#include <string.h>

bool td_labels_contain(const td_labels *labels, td_label label) {
    for (int i = 0; i < labels->count; i++) {
        if (labels->items[i] == label) {
            return true;
        }
    }
    return false;
}

void td_labels_include(td_labels *labels, td_label label) {
    if (!td_labels_contain(labels, label)) {
        assert(labels->count <= TD_MAX_RANK);
        labels->items[labels->count++] = label;
    }
}

static bool take(td_string *rest, const char *token) {
    size_t size = strlen(token);
    if (rest->size < size || memcmp(rest->data, token, size) != 0) {
        return false;
    }
    *rest = (td_string){rest->data + size, rest->size - size};
    return true;
}

static td_status take_labels(td_string *rest, td_labels *out_labels) {
    out_labels->count = 0;
    bool has_ellipsis = false;
    while (rest->size > 0 && *rest->data != ',' && *rest->data != '-') {
        td_label label = (unsigned char)*rest->data;
        if (label == '.') {
            if (has_ellipsis || !take(rest, "...")) {
                return td_invalid("dots may only form one \"...\" for each tensor");
            }
            has_ellipsis = true;
            label = TD_ELLIPSIS;
        } else if (out_labels->count - has_ellipsis == TD_MAX_RANK) {
            return td_invalid("the limit on rank is %d", TD_MAX_RANK);
        } else {
            *rest = (td_string){rest->data + 1, rest->size - 1};
        }
        out_labels->items[out_labels->count++] = label;
    }
    return TD_OK;
}

static td_status parse(td_string rest, int input_count, td_equation *equation) {
    *equation = (td_equation){0};
    do {
        TD_TRY(take_labels(&rest, &equation->inputs[equation->input_count++]));
    } while (equation->input_count < 2 && take(&rest, ","));
    bool has_arrow = take(&rest, "->");
    TD_TRY(take_labels(&rest, &equation->output));
    if (!has_arrow || rest.size > 0) {
        return td_invalid("it must have one or two inputs, then \"->\", then the output");
    }
    if (equation->input_count != input_count) {
        return td_invalid("it is for %d inputs, but there are %d", equation->input_count,
                          input_count);
    }
    for (int i = 0; i < equation->output.count; i++) {
        td_label label = equation->output.items[i];
        if (label != TD_ELLIPSIS && !td_labels_contain(&equation->inputs[0], label) &&
            !td_labels_contain(&equation->inputs[1], label)) {
            return td_invalid("the output's label '%c' is in no input", label);
        }
    }
    return TD_OK;
}

td_status td_equation_parse(td_string text, int input_count, td_equation *out_equation) {
    return td_annotate(parse(text, input_count, out_equation), "equation \"%.64s\"", text.data);
}

static char *write_labels(char *end, const char *before, const td_labels *labels) {
    end = stpcpy(end, before);
    for (int i = 0; i < labels->count; i++) {
        if (labels->items[i] == TD_ELLIPSIS) {
            end = stpcpy(end, "...");
        } else {
            *end++ = (char)labels->items[i];
        }
    }
    return end;
}

td_equation_string td_equation_text(const td_equation *equation) {
    td_equation_string string = {0};
    char *end = string.text;
    for (int i = 0; i < equation->input_count; i++) {
        end = write_labels(end, i ? "," : "", &equation->inputs[i]);
    }
    string.size = (size_t)(write_labels(end, "->", &equation->output) - string.text);
    return string;
}
