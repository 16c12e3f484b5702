/* What the two ends of a new stream say before anything else. The caller proves that it has a
 * token, without sending it, and names the stream's purpose. docs/protocol.md has the bytes. */
#pragma once

#include "proto/remote/stream.h"
#include "proto/remote/token.h"

typedef enum td_purpose {
    TD_PURPOSE_SESSION = 1,
    TD_PURPOSE_RESUME = 2,
    TD_PURPOSE_BULK = 3,
} td_purpose;

enum { TD_MAX_DETAIL_SIZE = 64 };

/* A few bytes whose meaning is the purpose's own business. */
typedef struct td_detail {
    size_t size;
    uint8_t bytes[TD_MAX_DETAIL_SIZE];
} td_detail;

typedef struct td_knock {
    td_purpose purpose;
    td_detail detail;
} td_knock;

/* The caller's side. A refusal fails with the daemon's status and message. */
TD_CHECKED td_status td_handshake_call(td_stream *stream, const td_token *token,
                                       const td_knock *knock, const td_patience *patience,
                                       td_detail *out_answer);

/* The daemon's side, up to its answer. Gives the index of the token that the peer has. */
TD_CHECKED td_status td_handshake_hear(td_stream *stream, const td_token *tokens, size_t count,
                                       const td_patience *patience, td_knock *out_knock,
                                       size_t *out_index);
/* In place of that: sends `status` and this thread's message, and returns it. Does not block. */
td_status td_handshake_turn_away(td_stream *stream, td_status status);

/* The answer is one of these. Neither blocks, since a new socket has room. `answer` may be NULL. */
TD_CHECKED td_status td_handshake_accept(td_stream *stream, const td_detail *answer);
/* Sends this thread's error message. */
void td_handshake_refuse(td_stream *stream, td_status status);
