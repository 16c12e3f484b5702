/* OpenSSL writes its records into a buffer of ours, which never refuses them. So a write is never
 * half made, as it is when OpenSSL finds a socket full, and many records go in one system call. */
#include "proto/remote/tls.h"

#include "proto/base/error.h"
#include "proto/remote/tcp.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    RECORD_SIZE = 16 << 10,
    MOST_PER_WRITE = 256 << 10,
    /* A ClientHello with a post-quantum key share, twice over, and our own handshake. */
    STRANGER_ALLOWANCE = 8 << 10,
    MOST_ASIDES = 32, /* in one read */
};

struct td_tls {
    SSL *ssl;
    int socket;
    size_t allowance; /* of bytes to read, or SIZE_MAX */
    td_error failure; /* after which OpenSSL must not be called again */
    int asides;       /* in this read */
    bool has_unread;
    uint8_t *records;
    size_t sent, filled, capacity;
};

/* ---- What OpenSSL reads and writes ---- */

static int receive_records(BIO *bio, char *bytes, size_t size, size_t *out_size) {
    td_tls *self = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *out_size = 0;
    if (self->failure.status != TD_OK) {
        return 0;
    }
    size = size < self->allowance ? size : self->allowance;
    td_status status = self->allowance == 0
                           ? td_fail(TD_UNAVAILABLE, "the peer's handshake is too long")
                           : td_tcp_receive(self->socket, bytes, size, out_size);
    if (status != TD_OK) {
        td_error_keep(&self->failure, status);
    } else if (*out_size == 0) {
        BIO_set_retry_read(bio);
    } else if (self->allowance != SIZE_MAX) {
        self->allowance -= *out_size;
    }
    return *out_size > 0;
}

static int keep_records(BIO *bio, const char *bytes, size_t size, size_t *out_size) {
    td_tls *self = BIO_get_data(bio);
    if (size > self->capacity - self->filled) {
        size_t capacity = (self->filled + size) / 2 * 3 + 2;
        uint8_t *records = realloc(self->records, capacity);
        if (!records) {
            td_error_keep(&self->failure, td_fail(TD_UNAVAILABLE, "out of memory"));
            return 0;
        }
        self->records = records;
        self->capacity = capacity;
    }
    memcpy(self->records + self->filled, bytes, size);
    self->filled += size;
    *out_size = size;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* An aside is a message of TLS's own after the handshake, such as a change of keys. OpenSSL goes on
 * reading for as long as those come, so a peer could keep the thread for ever. */
static void count_aside(int is_ours, int version, int kind, const void *bytes, size_t size,
                        SSL *ssl, void *context) {
    (void)version, (void)bytes, (void)size, (void)context;
    td_tls *self = BIO_get_data(SSL_get_rbio(ssl));
    if (!is_ours && kind == SSL3_RT_HANDSHAKE && ++self->asides == MOST_ASIDES + 1) {
        td_error_keep(&self->failure, td_fail(TD_UNAVAILABLE, "the peer changes keys too often"));
    }
}

static BIO_METHOD *method;

static void define_method(void) {
    method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "tensord");
    if (method) {
        BIO_meth_set_read_ex(method, receive_records);
        BIO_meth_set_write_ex(method, keep_records);
        BIO_meth_set_ctrl(method, control);
    }
}

/* ---- Starting and finishing ---- */

static bool expect_host(SSL *ssl, const char *host) {
    X509_VERIFY_PARAM *expected = SSL_get0_param(ssl);
    X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                                  X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return X509_VERIFY_PARAM_set1_ip_asc(expected, host) ||
           (X509_VERIFY_PARAM_set1_host(expected, host, 0) && SSL_set_tlsext_host_name(ssl, host));
}

td_status td_tls_create(td_tls_context *context, int socket, const char *host, td_tls **out_tls) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, define_method);
    td_tls *self = malloc(sizeof *self);
    if (!self) {
        return td_out_of_memory();
    }
    *self = (td_tls){SSL_new(context), socket, host ? SIZE_MAX : STRANGER_ALLOWANCE};
    BIO *bio =
        self->ssl && method && (!host || expect_host(self->ssl, host)) ? BIO_new(method) : NULL;
    if (!bio) {
        td_tls_destroy(self);
        return td_fail(TD_INTERNAL, "cannot set up TLS: %s", td_tls_take_reason());
    }
    BIO_set_data(bio, self);
    BIO_set_init(bio, 1);
    SSL_set_bio(self->ssl, bio, bio);
    (host ? SSL_set_connect_state : SSL_set_accept_state)(self->ssl);
    *out_tls = self;
    return TD_OK;
}

void td_tls_destroy(td_tls *self) {
    SSL_free(self->ssl);
    td_error_deinit(&self->failure);
    free(self->records);
    free(self);
}

void td_tls_trust_peer(td_tls *self) {
    self->allowance = SIZE_MAX;
}

/* ---- Failures ---- */

static td_status explain(const td_tls *self, int kind) {
    long verdict = SSL_get_verify_result(self->ssl);
    if (verdict != X509_V_OK) {
        bool is_misnamed =
            verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH;
        return td_fail(TD_UNAUTHENTICATED, "its certificate is not trusted (%s): %s",
                       X509_verify_cert_error_string(verdict),
                       is_misnamed ? "use a host name or address that it lists"
                                   : "set $TENSORD_CA_FILE to a valid one, or to its issuer's");
    }
    if (kind == SSL_ERROR_ZERO_RETURN) {
        return td_fail(TD_UNAVAILABLE, "the peer closed the connection");
    }
    if (!SSL_is_init_finished(self->ssl) &&
        ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "it does not speak TLS: a daemon with no certificate is at tcp://");
    }
    return td_fail(TD_UNAVAILABLE, "TLS: %s", td_tls_take_reason());
}

/* After a call of OpenSSL's that did not succeed. Waiting for the peer is no failure. */
static td_status diagnose(td_tls *self, int result) {
    int kind = SSL_get_error(self->ssl, result);
    if (kind != SSL_ERROR_WANT_READ) {
        td_error_keep(&self->failure, explain(self, kind));
        ERR_clear_error();
    }
    return td_error_raise(&self->failure);
}

/* SSL_get_error would take a failure that other code left on this thread for ours. */
static td_status prepare(const td_tls *self) {
    if (ERR_peek_error()) {
        ERR_clear_error();
    }
    return td_error_raise(&self->failure);
}

/* ---- Moving bytes ---- */

bool td_tls_has_unread(const td_tls *self) {
    return self->has_unread;
}

bool td_tls_has_unsent(const td_tls *self) {
    return self->filled > 0;
}

td_status td_tls_flush(td_tls *self) {
    if (self->filled == 0) {
        return TD_OK;
    }
    size_t size;
    struct iovec rest = {self->records + self->sent, self->filled - self->sent};
    TD_TRY(td_tcp_send(self->socket, &rest, 1, &size));
    self->sent += size;
    if (self->sent == self->filled) {
        self->sent = self->filled = 0;
    }
    return TD_OK;
}

td_status td_tls_negotiate(td_tls *self, bool *out_is_done) {
    TD_TRY(prepare(self));
    int result = SSL_do_handshake(self->ssl);
    *out_is_done = result == 1;
    if (*out_is_done) {
        SSL_set_msg_callback(self->ssl, count_aside);
    }
    self->has_unread = *out_is_done && SSL_has_pending(self->ssl);
    td_status status = *out_is_done ? TD_OK : diagnose(self, result);
    td_status flushed = td_tls_flush(self); /* after a failure, an alert that says why */
    return status == TD_OK ? flushed : td_error_raise(&self->failure);
}

td_status td_tls_read(td_tls *self, void *bytes, size_t size, size_t *out_size) {
    *out_size = 0;
    TD_TRY(prepare(self));
    self->asides = 0;
    while (*out_size < size) {
        size_t count;
        if (!SSL_read_ex(self->ssl, (uint8_t *)bytes + *out_size, size - *out_size, &count)) {
            td_status status = diagnose(self, 0);
            self->has_unread = status != TD_OK; /* the bytes first, and the failure next time */
            return *out_size > 0 ? TD_OK : status;
        }
        *out_size += count;
        self->has_unread = SSL_has_pending(self->ssl);
        if (!self->has_unread) {
            break;
        }
    }
    return TD_OK;
}

static td_status seal(td_tls *self, const void *bytes, size_t size) {
    size_t count;
    return size == 0 || SSL_write_ex(self->ssl, bytes, size, &count) ? TD_OK : diagnose(self, 0);
}

/* Small parts share a record, since each record has a fixed cost. */
static td_status seal_parts(td_tls *self, const struct iovec *parts, size_t count,
                            size_t *out_size) {
    uint8_t gathered[RECORD_SIZE];
    size_t gathered_size = 0;
    for (size_t i = 0; i < count && *out_size < MOST_PER_WRITE; i++) {
        size_t room = MOST_PER_WRITE - *out_size;
        size_t size = parts[i].iov_len < room ? parts[i].iov_len : room;
        if (size > RECORD_SIZE - gathered_size) {
            TD_TRY(seal(self, gathered, gathered_size));
            gathered_size = 0;
        }
        if (size >= RECORD_SIZE) {
            TD_TRY(seal(self, parts[i].iov_base, size));
        } else if (size > 0) {
            memcpy(gathered + gathered_size, parts[i].iov_base, size);
            gathered_size += size;
        }
        *out_size += size;
    }
    return seal(self, gathered, gathered_size);
}

td_status td_tls_write(td_tls *self, const struct iovec *parts, size_t count, size_t *out_size) {
    *out_size = 0;
    TD_TRY(prepare(self));
    TD_TRY(td_tls_flush(self));
    if (td_tls_has_unsent(self)) {
        return TD_OK;
    }
    TD_TRY(seal_parts(self, parts, count, out_size));
    return td_tls_flush(self);
}
