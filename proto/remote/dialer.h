/* A remote daemon's address and the credentials for it, read once. Any thread, several at once. */
#pragma once

#include "proto/address.h"
#include "proto/remote/handshake.h"

typedef struct td_dialer td_dialer;

/* What is NULL comes from the environment: $TENSORD_TOKEN or else $TENSORD_TOKEN_FILE, and
 * $TENSORD_CA_FILE or else the system's authorities. */
typedef struct td_dialer_options {
    const char *token;
    const char *token_file; /* if there is no `token` */
    const char *ca_file;
} td_dialer_options;

/* The address is remote. `options` may be NULL. Reads files, but does not use the network. */
TD_CHECKED td_status td_dialer_create(const td_address *address, const td_dialer_options *options,
                                      td_dialer **out_dialer);
td_dialer *td_dialer_retain(td_dialer *dialer);
/* Accepts NULL. */
void td_dialer_release(td_dialer *dialer);

const td_address *td_dialer_address(const td_dialer *dialer);

/* Resolves the host, connects, verifies the daemon and shakes hands. `out_answer` may be NULL.
 *
 * Unavailable and DeadlineExceeded are the network's failures, which may pass. Unauthenticated
 * means a wrong token or a certificate that is not trusted. Any other is the daemon's refusal. */
TD_CHECKED td_status td_dialer_dial(td_dialer *dialer, const td_knock *knock,
                                    const td_patience *patience, td_stream **out_stream,
                                    td_detail *out_answer);
