#include "kernels/console.h"

#include "proto/base/text.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { WAIT_MILLISECONDS = 20 };

/* So many bytes still fit in one write when each is escaped as \xNN. */
enum { PIECE_SIZE = PIPE_BUF / 4 };

ptrdiff_t td_console_offer(int descriptor, const char *text, size_t size) {
    /* So that no other thread takes the room between the look and the write. */
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    ptrdiff_t written = 0;
    if (poll(&(struct pollfd){descriptor, POLLOUT}, 1, 0) > 0) {
        written = write(descriptor, text, size < PIPE_BUF ? size : PIPE_BUF);
        written = written < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : written;
    }
    pthread_mutex_unlock(&mutex);
    return written;
}

static td_status write_all(int descriptor, const char *text, size_t size, const td_cancel *cancel) {
    while (size > 0) {
        TD_TRY(td_cancel_check(cancel));
        ptrdiff_t written = td_console_offer(descriptor, text, size);
        if (written < 0) {
            break; /* nobody reads it, which is not the run's fault */
        }
        if (written == 0) {
            poll(&(struct pollfd){descriptor, POLLOUT}, 1, WAIT_MILLISECONDS);
        }
        text += written;
        size -= written;
    }
    return TD_OK;
}

/* Ends between two characters of UTF-8, which have at most three bytes after their first. */
static size_t piece_size(td_string text) {
    if (text.size <= PIECE_SIZE) {
        return text.size;
    }
    size_t size = PIECE_SIZE;
    while (size > PIECE_SIZE - 3 && (text.data[size] & 0xc0) == 0x80) {
        size--;
    }
    return size;
}

static size_t escape(const char *text, size_t size, char out[PIPE_BUF + 1]) {
    size_t length = 0;
    for (size_t begin = 0, end = 0; begin < size; begin = ++end) {
        while (end < size && text[end] != '\n' && text[end] != '\t') {
            end++;
        }
        td_text_escape(text + begin, end - begin, out + length, PIPE_BUF + 1 - length);
        length += strlen(out + length);
        if (end < size) {
            out[length++] = text[end];
        }
    }
    return length;
}

td_status td_console_print(int descriptor, td_string text, const td_cancel *cancel) {
    while (text.size > 0) {
        char escaped[PIPE_BUF + 1];
        size_t size = piece_size(text);
        TD_TRY(write_all(descriptor, escaped, escape(text.data, size, escaped), cancel));
        text = (td_string){text.data + size, text.size - size};
    }
    return TD_OK;
}
