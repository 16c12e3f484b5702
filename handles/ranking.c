#include "handles/ranking.h"

#include "proto/base/text.h"

#include <stdarg.h>
#include <stdio.h>

void td_ranking_offer(td_ranking *ranking, size_t bytes, const char *format, ...) {
    struct td_ranked *place = &ranking->places[ranking->capacity - 1];
    if (bytes <= place->bytes) {
        return;
    }
    for (; place > ranking->places && bytes > place[-1].bytes; place--) {
        *place = place[-1];
    }
    place->bytes = bytes;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place->label, sizeof place->label, format, arguments);
    va_end(arguments);
}

void td_ranking_report(const td_ranking *ranking, const char *title) {
    for (int i = 0; i < ranking->capacity && ranking->places[i].bytes; i++) {
        if (i == 0) {
            td_error_format("%s. %s:", td_error_message(), title);
        }
        td_error_format("%s%s %s %s", td_error_message(), i ? "," : "", ranking->places[i].label,
                        td_size_text(ranking->places[i].bytes).text);
    }
}
