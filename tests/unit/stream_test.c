/* Peers that would keep a reader's thread. */
#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/remote/stream.h"
#include "tests/support/suite.h"

#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static int near, far;
static td_stream *stream;
static td_tls *tls; /* over `near` */
static SSL *peer;   /* over `far` */

static void setup(void) {
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    near = ends[0];
    far = ends[1];
    assert_ok(td_stream_create(near, &stream));
}

static void teardown(void) {
    if (tls) {
        td_tls_destroy(tls);
        SSL_free(peer);
        tls = NULL;
    }
    td_stream_destroy(stream);
    close(far);
}

static SSL_CTX *create_identity(void) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, (uint8_t[32]){1}, 32);
    X509 *certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 0);
    ck_assert(X509_set_pubkey(certificate, key) && X509_sign(certificate, key, NULL));
    ck_assert(SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1));
    X509_free(certificate);
    EVP_PKEY_free(key);
    return context;
}

static void negotiate(void) {
    SSL_CTX *context = create_identity();
    assert_ok(td_tls_create(context, near, NULL, &tls));
    peer = SSL_new(context);
    SSL_CTX_free(context);
    SSL_set_fd(peer, far);
    for (bool is_done = false; !is_done;) {
        SSL_connect(peer);
        assert_ok(td_tls_negotiate(tls, &is_done));
    }
    td_tls_trust_peer(tls);
}

static td_status read_after_key_changes(int count) {
    for (int i = 0; i < count; i++) {
        ck_assert(SSL_key_update(peer, SSL_KEY_UPDATE_NOT_REQUESTED));
        ck_assert_int_eq(SSL_do_handshake(peer), 1);
    }
    ck_assert_int_eq(SSL_write(peer, "x", 1), 1);
    char byte = 0;
    size_t size;
    TD_TRY(td_tls_read(tls, &byte, 1, &size));
    ck_assert_int_eq(byte, 'x');
    return TD_OK;
}

START_TEST(a_peer_may_change_keys_but_not_without_end) {
    negotiate();
    for (int i = 0; i < 50; i++) {
        assert_ok(read_after_key_changes(2));
    }
    assert_fails(read_after_key_changes(50), TD_UNAVAILABLE, "changes keys too often");
}

static td_status give_up(void *unused) {
    (void)unused;
    return td_fail(TD_CANCELLED, "given up");
}

START_TEST(a_wait_is_checked_though_bytes_keep_coming) {
    const td_patience patience = {TD_NEVER, 0, give_up};
    ck_assert_int_eq(write(far, "x", 1), 1);
    td_status status = TD_OK;
    for (int i = 0; status == TD_OK && i < 100; i++) {
        usleep(10000);
        status = td_stream_await(stream, POLLIN, &patience);
    }
    assert_fails(status, TD_CANCELLED, "given up");
}

Suite *test_suite(void) {
    return SUITE_OF("stream", setup, teardown, a_peer_may_change_keys_but_not_without_end,
                    a_wait_is_checked_though_bytes_keep_coming);
}
