#include "proto/base/error.h"
#include "proto/remote/tls.h"
#include "proto/remote/token.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

/* Several records, so that a large transfer needs fewer system calls. */
enum { READ_AHEAD = 64 << 10 };

/* Other threads may still be using a stream while the process exits. */
void td_tls_initialise(void) {
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
}

const char *td_tls_take_reason(void) {
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code))
                                                          : ERR_reason_error_string(code);
    return reason ? reason : "OpenSSL gives no reason";
}

static td_status create(const SSL_METHOD *method, SSL_CTX **out_context) {
    td_tls_initialise();
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(method);
    /* AES-128 comes first because it is the fastest wherever the processor has AES. */
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256:"
                                           "TLS_AES_256_GCM_SHA384")) {
        SSL_CTX_free(context);
        return td_fail(TD_INTERNAL, "cannot set up TLS: %s", td_tls_take_reason());
    }
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
    *out_context = context;
    return TD_OK;
}

/* OpenSSL's default would prompt on the terminal. */
// NOLINTNEXTLINE(readability-non-const-parameter): the type is OpenSSL's
static int refuse_passphrase(char *buffer, int size, int is_writing, void *context) {
    (void)buffer, (void)size, (void)is_writing, (void)context;
    return -1;
}

static td_status load_identity(SSL_CTX *context, const char *certificate_file,
                               const char *key_file) {
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    if (SSL_CTX_use_certificate_chain_file(context, certificate_file) != 1) {
        return td_invalid("cannot read a PEM certificate from %s: %s", certificate_file,
                          td_tls_take_reason());
    }
    TD_TRY(td_secret_check_file(key_file));
    if (SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1) {
        return td_invalid("%s is not the key of %s, in PEM with no passphrase: %s", key_file,
                          certificate_file, td_tls_take_reason());
    }
    return TD_OK;
}

td_status td_tls_context_for_daemon(const char *certificate_file, const char *key_file,
                                    td_tls_context **out_context) {
    SSL_CTX *context;
    TD_TRY(create(TLS_server_method(), &context));
    td_status status = load_identity(context, certificate_file, key_file);
    if (status != TD_OK) {
        SSL_CTX_free(context);
        return status;
    }
    *out_context = context;
    return TD_OK;
}

td_status td_tls_context_for_client(const char *ca_file, td_tls_context **out_context) {
    SSL_CTX *context;
    TD_TRY(create(TLS_client_method(), &context));
    if ((ca_file ? SSL_CTX_load_verify_locations(context, ca_file, NULL)
                 : SSL_CTX_set_default_verify_paths(context)) != 1) {
        SSL_CTX_free(context);
        return td_invalid("cannot read PEM certificates from %s: %s",
                          ca_file ? ca_file : "the system's store", td_tls_take_reason());
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* The file may hold the daemon's own certificate, whoever signed that. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    *out_context = context;
    return TD_OK;
}

void td_tls_context_release(td_tls_context *context) {
    if (context) {
        SSL_CTX_free(context);
    }
}
