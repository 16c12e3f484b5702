/* TLS 1.3 on a non-blocking socket, through OpenSSL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>
#include <tensord/status.h>

/* One side's keys, or those that it trusts. Any thread. */
typedef struct ssl_ctx_st td_tls_context;

/* Both files are PEM. Refuses a key that every user may read, and one with a passphrase. */
TD_CHECKED td_status td_tls_context_for_daemon(const char *certificate_file, const char *key_file,
                                               td_tls_context **out_context);
/* NULL trusts the system's authorities. */
TD_CHECKED td_status td_tls_context_for_client(const char *ca_file, td_tls_context **out_context);
/* Accepts NULL. */
void td_tls_context_release(td_tls_context *context);

/* Call it before anything else of OpenSSL's. */
void td_tls_initialise(void);
/* The reason for OpenSSL's first failure on this thread, all of which it then forgets. */
const char *td_tls_take_reason(void);

/* One connection, for stream.c, whose header says what these do. One thread at a time. */
typedef struct td_tls td_tls;

/* `host` is what a client expects the certificate to name, and NULL for the daemon. */
TD_CHECKED td_status td_tls_create(td_tls_context *context, int socket, const char *host,
                                   td_tls **out_tls);
void td_tls_destroy(td_tls *self);

/* Goes as far as it can without waiting to read. */
TD_CHECKED td_status td_tls_negotiate(td_tls *self, bool *out_is_done);
/* Until this, a daemon reads only a few kilobytes from its peer. */
void td_tls_trust_peer(td_tls *self);

TD_CHECKED td_status td_tls_read(td_tls *self, void *bytes, size_t size, size_t *out_size);
TD_CHECKED td_status td_tls_write(td_tls *self, const struct iovec *parts, size_t count,
                                  size_t *out_size);
TD_CHECKED td_status td_tls_flush(td_tls *self);
bool td_tls_has_unread(const td_tls *self);
bool td_tls_has_unsent(const td_tls *self);
