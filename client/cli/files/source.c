#include "client/cli/files/source.h"

#include "client/cli/files/failure.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

static td_status read_from_file(void *context, void *buffer, size_t size, size_t *out_size) {
    FILE *file = context;
    *out_size = fread(buffer, 1, size, file);
    return ferror(file) ? fail_to("read") : TD_OK;
}

source source_of_file(FILE *file) {
    struct stat facts;
    off_t offset = ftello(file);
    bool has_size = fstat(fileno(file), &facts) == 0 && S_ISREG(facts.st_mode) && offset >= 0 &&
                    offset <= facts.st_size;
    return (source){read_from_file, file,
                    has_size ? (uint64_t)(facts.st_size - offset) : UNKNOWN_SIZE};
}

td_status source_peek(source *from) {
    return from->read(from->context, from->start, PEEK_SIZE, &from->start_size);
}

td_status source_read_some(source *from, void *buffer, size_t size, size_t *out_size) {
    size_t again = 0, fresh = 0;
    if (from->position < from->start_size) {
        again = from->start_size - from->position;
        again = again < size ? again : size;
        memcpy(buffer, from->start + from->position, again);
    }
    if (again < size) {
        TD_TRY(from->read(from->context, (char *)buffer + again, size - again, &fresh));
    }
    *out_size = again + fresh;
    from->position += *out_size;
    return TD_OK;
}

td_status source_read(source *from, void *buffer, size_t size) {
    size_t found;
    TD_TRY(source_read_some(from, buffer, size, &found));
    if (found < size) {
        return DAMAGED("it is truncated: it ends after %" PRIu64 " bytes", from->position);
    }
    return TD_OK;
}

static uint64_t bytes_left(const source *from) {
    return from->size > from->position ? from->size - from->position : 0;
}

td_status source_require(const source *from, uint64_t size) {
    if (from->size != UNKNOWN_SIZE && size > bytes_left(from)) {
        return DAMAGED("it is truncated: its header calls for %" PRIu64
                       " more bytes, and there are %" PRIu64,
                       size, bytes_left(from));
    }
    return TD_OK;
}

td_status source_require_exactly(const source *from, uint64_t size) {
    if (from->size != UNKNOWN_SIZE && size < bytes_left(from)) {
        return DAMAGED("%" PRIu64 " bytes follow the data that its header describes",
                       bytes_left(from) - size);
    }
    return source_require(from, size);
}

td_status source_finish(source *from) {
    char extra;
    size_t found;
    TD_TRY(source_read_some(from, &extra, 1, &found));
    return found ? DAMAGED("more bytes follow the data that its header describes") : TD_OK;
}
