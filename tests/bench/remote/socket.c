/* What remote.py measures against: one thread writes a buffer to a socket, perhaps through TLS, and
 * another reads it into its own and answers with a byte. */
#include "proto/base/clock.h"
#include "tests/bench/contender.h"
#include "tests/bench/remote/words.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <unistd.h>

enum { MOST_AT_ONCE = 1 << 20 };

typedef struct end {
    int socket;
    SSL *tls; /* or NULL */
    int64_t *words;
    size_t count;
} end;

static void must(bool is_done, const char *action) {
    if (!is_done) {
        errx(EXIT_FAILURE, "cannot %s", action);
    }
}

static void move(const end *self, void *bytes, size_t size, bool is_sending) {
    for (char *at = bytes; size > 0;) {
        int most = size < MOST_AT_ONCE ? (int)size : MOST_AT_ONCE;
        ssize_t moved =
            self->tls
                ? (is_sending ? SSL_write(self->tls, at, most) : SSL_read(self->tls, at, most))
                : (is_sending ? write(self->socket, at, most) : read(self->socket, at, most));
        must(moved > 0, "move bytes");
        at += moved;
        size -= moved;
    }
}

static void *receive(void *context) {
    end *self = context;
    for (;;) {
        move(self, self->words, self->count * sizeof *self->words, false);
        move(self, &(char){0}, 1, true);
    }
    return NULL;
}

static td_status send_once(void *context, attempt *out_attempt) {
    end *sender = context, *receiver = sender + 1;
    words_spoil(receiver->words, receiver->count);
    int64_t start = td_now();
    move(sender, sender->words, sender->count * sizeof *sender->words, true);
    move(sender, &(char){0}, 1, false);
    out_attempt->nanoseconds = td_now() - start;
    out_attempt->result = words_checksum(receiver->words, receiver->count);
    return TD_OK;
}

static void connect_ends(end ends[2]) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *place = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0].socket = socket(AF_INET, SOCK_STREAM, 0);
    must(bind(listener, place, size) == 0 && listen(listener, 1) == 0 &&
             getsockname(listener, place, &size) == 0 && connect(ends[0].socket, place, size) == 0,
         "connect over loopback");
    ends[1].socket = accept(listener, NULL, NULL);
    for (int i = 0; i < 2; i++) {
        setsockopt(ends[i].socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
}

/* With tensord's cipher. The handshake happens in the first turn, which is not timed. */
static void encrypt_ends(end ends[2], const char *certificate, const char *key) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    must(context && SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
             SSL_CTX_use_certificate_chain_file(context, certificate) &&
             SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM),
         "load the certificate and its key");
    SSL_CTX_set_read_ahead(context, 1);
    for (int i = 0; i < 2; i++) {
        ends[i].tls = SSL_new(context);
        must(ends[i].tls && SSL_set_fd(ends[i].tls, ends[i].socket), "start TLS");
    }
    SSL_set_connect_state(ends[0].tls);
    SSL_set_accept_state(ends[1].tls);
}

int main(int argc, char **argv) {
    size_t count = argc == 2 || argc == 4 ? strtoull(argv[1], NULL, 10) / sizeof(int64_t) : 0;
    if (count == 0) {
        errx(EXIT_FAILURE, "give a size and, for TLS, a certificate and its key");
    }
    static end ends[2];
    for (int i = 0; i < 2; i++) {
        ends[i] = (end){.words = words_create(count), .count = count};
    }
    connect_ends(ends);
    if (argc == 4) {
        encrypt_ends(ends, argv[2], argv[3]);
    }
    pthread_t receiver;
    must(pthread_create(&receiver, NULL, receive, &ends[1]) == 0, "start a thread");
    return contest_exit_status(contest_serve(send_once, ends));
}
