/* The tokens and the certificate of the door of --listen. Any thread, once loaded. */
#pragma once

#include "proto/remote/tls.h"
#include "proto/remote/token.h"

/* From the flags of the same names. NULL is one that was not given. */
typedef struct td_remote_options {
    const char *listen; /* HOST:PORT */
    const char *token_file, *read_token_file;
    const char *tls_cert, *tls_key;
    bool is_insecure; /* allows plain TCP off loopback */
} td_remote_options;

enum { TD_FULL_TOKEN, TD_READ_TOKEN };

typedef struct td_remote_keys {
    td_token tokens[2];
    size_t token_count;
    td_tls_context *tls; /* NULL for plain TCP */
} td_remote_keys;

/* Refuses flags that make no sense together. Reads no file. */
TD_CHECKED td_status td_remote_options_check(const td_remote_options *options);

TD_CHECKED td_status td_remote_keys_init(td_remote_keys *keys, const td_remote_options *options);
/* Wipes them. Also after a failure. */
void td_remote_keys_deinit(td_remote_keys *keys);
