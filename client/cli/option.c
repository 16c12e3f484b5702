#include "client/cli/option.h"

#include "client/cli/command.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A double holds every whole number up to here, and so do uint64_t and int64_t. */
static const double largest_number = 0x1p53;

const option common_options[] = {
    {"address", 0, "ADDRESS",
     "a socket's path, or tls://HOST:PORT (default: $TENSORD_ADDRESS, then your private socket)",
     VALUE_FILE},
    {"json", 0, NULL, "print JSON"},
    {"help", 'h', NULL, "print this help"},
    {"version", 0, NULL, "print the version"},
    {0},
};

static const option *search(const invocation *call, const char *name, size_t length, char letter) {
    const option *lists[] = {common_options, call->chosen ? call->chosen->options : NULL};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        for (const option *at = lists[i]; at && at->name; at++) {
            if (name ? strlen(at->name) == length && memcmp(at->name, name, length) == 0
                     : at->letter == letter) {
                return at;
            }
        }
    }
    return NULL;
}

const option *find_option(const invocation *call, const char *name, size_t length) {
    return search(call, name, length, 0);
}

const option *find_option_letter(const invocation *call, char letter) {
    return search(call, NULL, 0, letter);
}

/* With an index of -1, the last. */
static const setting *find_setting(const invocation *call, const char *name, int index) {
    const option *declared = find_option(call, name, strlen(name));
    assert(declared);
    const setting *last = NULL;
    for (int i = 0, seen = 0; i < call->setting_count; i++) {
        if (call->settings[i].declared == declared) {
            last = &call->settings[i];
            if (seen++ == index) {
                return last;
            }
        }
    }
    return index < 0 ? last : NULL;
}

bool option_given(const invocation *call, const char *name) {
    return find_setting(call, name, -1) != NULL;
}

const char *option_text_at(const invocation *call, const char *name, int index) {
    const setting *found = find_setting(call, name, index);
    return found ? found->text : NULL;
}

const char *option_text(const invocation *call, const char *name) {
    return option_text_at(call, name, -1);
}

double option_number(const invocation *call, const char *name, double otherwise) {
    const setting *found = find_setting(call, name, -1);
    return found ? found->number : otherwise;
}

bool is_choice(const char *choices, const char *text) {
    for (size_t length; *choices; choices += length + (choices[length] == ' ')) {
        length = strcspn(choices, " ");
        if (strlen(text) == length && memcmp(choices, text, length) == 0) {
            return true;
        }
    }
    return false;
}

/* The two below give what a unit multiplies by, or 0 if the text is no unit. */

static double size_unit(const char *text) {
    static const char prefixes[] = "KMGT";
    text += *text == ' ';
    const char *prefix = *text ? strchr(prefixes, toupper((unsigned char)*text)) : NULL;
    if (prefix) {
        text += 1 + (text[1] == 'i');
    }
    if (*text && strcasecmp(text, "B") != 0) {
        return 0;
    }
    return prefix ? (double)(UINT64_C(1) << 10 * (prefix - prefixes + 1)) : 1;
}

static double time_unit(const char *text) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 60 * 60}, {"d", 24 * 60 * 60}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (strcmp(text, units[i].name) == 0) {
            return units[i].seconds;
        }
    }
    return 0;
}

static bool read_amount(setting *given, double (*unit_of)(const char *)) {
    char *end;
    double amount = strtod(given->text, &end), unit = unit_of(end);
    given->number = amount * unit;
    return end != given->text && unit > 0 && amount >= 0 && given->number <= largest_number;
}

const char *check_setting(setting *given) {
    const char *text = given->text;
    switch (given->declared->kind) {
    case VALUE_DTYPE:
        return td_dtype_from_name(text) != TD_NO_DTYPE ? NULL : "a dtype such as float32";
    case VALUE_CHOICE:
        return is_choice(given->declared->choices, text) ? NULL : given->declared->choices;
    case VALUE_COUNT:
        return !text[strspn(text, "0123456789")] && read_amount(given, size_unit)
                   ? NULL
                   : "a whole number";
    case VALUE_SIZE:
        return read_amount(given, size_unit) ? NULL : "a size such as 512K or 1.5GiB";
    case VALUE_SECONDS:
        return read_amount(given, time_unit) ? NULL : "a time such as 0.5, 90s, 10m or 2h";
    default:
        return NULL;
    }
}
