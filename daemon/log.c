#include "daemon/log.h"

#include "kernels/console.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

enum {
    /* JSON can double a message, and its line must still go into a pipe in one piece. */
    MESSAGE_SIZE = PIPE_BUF / 2 - 64,
    QUEUE_SIZE = 512 << 10, /* a burst of several thousand lines */
};

static const struct {
    const char *name;
    int priority; /* the journal's */
} levels[] = {
    [TD_LOG_DEBUG] = {"debug", LOG_DEBUG},
    [TD_LOG_INFO] = {"info", LOG_INFO},
    [TD_LOG_WARNING] = {"warning", LOG_WARNING},
    [TD_LOG_ERROR] = {"error", LOG_ERR},
};

static struct {
    td_log_level least;
    td_log_format format;
    bool is_journal, has_writer;
} settings;

/* Lines gather in one buffer while the writer empties the other. */
static char buffers[2][QUEUE_SIZE];
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int gathering;
    size_t size;
    bool is_writing;
    uint64_t dropped; /* since the writer last took a buffer */
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static _Atomic uint64_t lost_lines;

/* ---- Lines ---- */

const char *td_log_level_name(td_log_level level) {
    return levels[level].name;
}

/* The message is printable, so only these two characters need more. */
static void quote(const char *message, char out[2 * MESSAGE_SIZE]) {
    for (; *message; *out++ = *message++) {
        if (*message == '"' || *message == '\\') {
            *out++ = '\\';
        }
    }
    *out = '\0';
}

static int format_json(td_log_level level, const char *message, char *out, size_t room) {
    struct timespec now;
    struct tm parts;
    char time[sizeof "2000-01-01T00:00:00"], quoted[2 * MESSAGE_SIZE];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    quote(message, quoted);
    return snprintf(out, room, "{\"time\":\"%s.%03dZ\",\"level\":\"%s\",\"message\":\"%s\"}\n",
                    time, (int)(now.tv_nsec / TD_MILLISECOND), levels[level].name, quoted);
}

static size_t format_line(td_log_level level, const char *text, char line[PIPE_BUF]) {
    char message[MESSAGE_SIZE];
    td_text_escape(text, strlen(text), message, sizeof message);
    size_t size = settings.is_journal ? sprintf(line, "<%d>", levels[level].priority) : 0;
    if (settings.format == TD_LOG_JSON) {
        return size + format_json(level, message, line + size, PIPE_BUF - size);
    }
    bool is_plain = level == TD_LOG_INFO;
    return size + snprintf(line + size, PIPE_BUF - size, "tensord: %s%s%s\n",
                           is_plain ? "" : levels[level].name, is_plain ? "" : ": ", message);
}

/* ---- The writer ---- */

/* In whole lines, so that what the ops print falls between them. */
static void write_lines(const char *text, size_t size) {
    for (const char *end = text + size; text < end;) {
        const char *last = memrchr(text, '\n', end - text < PIPE_BUF ? end - text : PIPE_BUF);
        ptrdiff_t written = td_console_offer(STDERR_FILENO, text, last + 1 - text);
        if (written == 0) {
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
        } else if (written > 0) {
            text += written;
        } else {
            for (; text <= last; text++) {
                lost_lines += *text == '\n';
            }
        }
    }
}

static void report_dropped(uint64_t count) {
    char text[128], line[PIPE_BUF];
    snprintf(text, sizeof text, "the log was not read fast enough; lines lost here: %" PRIu64,
             count);
    write_lines(line, format_line(TD_LOG_WARNING, text, line));
}

static void *keep_writing(void *unused) {
    pthread_setname_np(pthread_self(), "log");
    pthread_mutex_lock(&queue.mutex);
    for (;;) {
        while (queue.size == 0) {
            pthread_cond_wait(&queue.changed, &queue.mutex);
        }
        const char *text = buffers[queue.gathering];
        size_t size = queue.size;
        uint64_t dropped = queue.dropped;
        queue.gathering ^= 1;
        queue.size = queue.dropped = 0;
        queue.is_writing = true;
        pthread_mutex_unlock(&queue.mutex);
        write_lines(text, size);
        if (dropped > 0) {
            report_dropped(dropped);
        }
        pthread_mutex_lock(&queue.mutex);
        queue.is_writing = false;
        pthread_cond_broadcast(&queue.changed);
    }
    return unused;
}

static void enqueue(const char *line, size_t size) {
    pthread_mutex_lock(&queue.mutex);
    if (queue.dropped == 0 && size <= QUEUE_SIZE - queue.size) {
        memcpy(buffers[queue.gathering] + queue.size, line, size);
        queue.size += size;
        pthread_cond_broadcast(&queue.changed);
    } else {
        queue.dropped++;
        lost_lines++;
    }
    pthread_mutex_unlock(&queue.mutex);
}

/* ---- The log ---- */

/* A process inherits the variable even if its standard error leads elsewhere. */
static bool is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat facts;
    if (!stream || fstat(STDERR_FILENO, &facts) != 0) {
        return false;
    }
    char ours[64];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)facts.st_dev, (uintmax_t)facts.st_ino);
    return strcmp(stream, ours) == 0;
}

void td_log_open(td_log_level least, td_log_format format) {
    settings.least = least;
    settings.format = format;
    settings.is_journal = is_journal();

    /* The writer lasts until the process ends, and so longer than the signals' handlers. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t writer;
    settings.has_writer = pthread_create(&writer, NULL, keep_writing, NULL) == 0;
    if (settings.has_writer) {
        pthread_detach(writer);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void td_log(td_log_level level, const char *format, ...) {
    if (level < settings.least) {
        return;
    }
    char text[MESSAGE_SIZE], line[PIPE_BUF];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t size = format_line(level, text, line);
    if (settings.has_writer) {
        enqueue(line, size);
    } else { /* the daemon is about to say that it cannot start threads */
        lost_lines += td_console_offer(STDERR_FILENO, line, size) <= 0;
    }
}

void td_log_flush(void) {
    struct timespec deadline = td_timespec(td_now() + TD_SECOND);
    pthread_mutex_lock(&queue.mutex);
    while ((queue.size > 0 || queue.is_writing) &&
           pthread_cond_clockwait(&queue.changed, &queue.mutex, CLOCK_MONOTONIC, &deadline) == 0) {
    }
    pthread_mutex_unlock(&queue.mutex);
}

uint64_t td_log_lost_lines(void) {
    return lost_lines;
}
