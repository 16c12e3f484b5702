/* tensord's contenders in remote.py. */
#include "proto/base/clock.h"
#include "proto/base/list.h"
#include "tests/bench/contender.h"
#include "tests/bench/remote/words.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { CALLS = 1000 };

typedef struct bench {
    td_session *remote;
    td_session *other; /* with the daemon that pulls, or else a second remote one */
    const char *address;
    int64_t count;
    int64_t *words, *received;
    td_tensor *stored, *checksum;
    atomic_bool is_calling;
} bench;

static td_status put_words(const bench *self, td_session *session, td_tensor **out_tensor) {
    return td_put(session, td_input_array(TD_INT64, 1, &self->count, self->words), NULL,
                  out_tensor);
}

/* Returns once the daemon has freed the tensor. */
static td_status check_and_free(bench *self, td_session *session, td_tensor *tensor,
                                attempt *out_attempt) {
    td_status status = td_tensor_read(tensor, TD_INT64, self->count, self->received);
    out_attempt->result = words_checksum(self->received, self->count);
    td_tensor_release(tensor);
    return status == TD_OK ? td_flush(session) : status;
}

static td_status put(void *context, attempt *out_attempt) {
    bench *self = context;
    td_tensor *tensor;
    int64_t start = td_now();
    TD_TRY(put_words(self, self->remote, &tensor));
    out_attempt->nanoseconds = td_now() - start;
    return check_and_free(self, self->remote, tensor, out_attempt);
}

static td_status get(void *context, attempt *out_attempt) {
    bench *self = context;
    words_spoil(self->received, self->count);
    int64_t start = td_now();
    TD_TRY(td_tensor_read(self->stored, TD_INT64, self->count, self->received));
    out_attempt->nanoseconds = td_now() - start;
    out_attempt->result = words_checksum(self->received, self->count);
    return TD_OK;
}

static td_status pull(void *context, attempt *out_attempt) {
    bench *self = context;
    td_tensor *copy;
    int64_t start = td_now();
    TD_TRY(td_pull_tensor(self->other, self->address, td_tensor_handle(self->stored), 0, &copy));
    out_attempt->nanoseconds = td_now() - start;
    return check_and_free(self, self->other, copy, out_attempt);
}

static int compare_times(const void *one, const void *other) {
    int64_t a = *(const int64_t *)one, b = *(const int64_t *)other;
    return (a > b) - (a < b);
}

static td_status time_calls(bench *self, int percentile, attempt *out_attempt) {
    int64_t times[CALLS];
    for (int i = 0; i < CALLS; i++) {
        int64_t start = td_now();
        TD_TRY(td_tensor_read(self->checksum, TD_FLOAT64, 1, &out_attempt->result));
        times[i] = td_now() - start;
    }
    qsort(times, CALLS, sizeof *times, compare_times);
    out_attempt->nanoseconds = times[CALLS * percentile / 100];
    return TD_OK;
}

static td_status call(void *context, attempt *out_attempt) {
    return time_calls(context, 50, out_attempt);
}

static td_status tail(void *context, attempt *out_attempt) {
    return time_calls(context, 99, out_attempt);
}

static void *transfer_meanwhile(void *context) {
    bench *self = context;
    while (self->is_calling) {
        td_tensor *tensor;
        if (put_words(self, self->other, &tensor) != TD_OK ||
            check_and_free(self, self->other, tensor, &(attempt){0}) != TD_OK) {
            errx(EXIT_FAILURE, "%s", td_error_message());
        }
    }
    return NULL;
}

static td_status busy(void *context, attempt *out_attempt) {
    bench *self = context;
    pthread_t thread;
    self->is_calling = true;
    if (pthread_create(&thread, NULL, transfer_meanwhile, self) != 0) {
        errx(EXIT_FAILURE, "cannot start a thread");
    }
    td_status status = time_calls(self, 99, out_attempt);
    self->is_calling = false;
    pthread_join(thread, NULL);
    return status;
}

static td_status serve(bench *self, const char *other_address, contest_work *work) {
    self->words = words_create(self->count);
    self->received = words_create(self->count);
    double checksum = words_checksum(self->words, self->count);
    TD_TRY(td_connect(self->address, &self->remote));
    TD_TRY(td_connect(other_address, &self->other));
    TD_TRY(td_put(self->remote, td_input_scalar(TD_FLOAT64, &checksum), NULL, &self->checksum));
    TD_TRY(work == get || work == pull ? put_words(self, self->remote, &self->stored) : TD_OK);
    return contest_serve(work, self);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        contest_work *work;
    } works[] = {{"put", put},   {"get", get},   {"pull", pull},
                 {"call", call}, {"tail", tail}, {"busy", busy}};
    static bench self;
    for (size_t i = 0; argc >= 4 && i < TD_LENGTH(works); i++) {
        self.count = strtoll(argv[2], NULL, 10) / (int64_t)sizeof(int64_t);
        self.address = argv[3];
        if (self.count > 0 && strcmp(argv[1], works[i].name) == 0) {
            return contest_exit_status(serve(&self, argv[argc - 1], works[i].work));
        }
    }
    errx(EXIT_FAILURE, "give the work, a size, a remote address and, to pull, a local one");
}
