#include "proto/remote/handshake.h"

#include "proto/base/entropy.h"
#include "proto/base/error.h"

#include <string.h>

enum { VERSION = 1, NONCE_SIZE = 32, NOTE_HEADER_SIZE = 3 };
enum { BY_CALLER = 'C', BY_DAEMON = 'D' };

/* The first bytes of each side, in every version. */
typedef struct preface {
    char magic[7];
    uint8_t version;
} preface;

static const preface our_preface = {{'t', 'e', 'n', 's', 'o', 'r', 'd'}, VERSION};

typedef struct claim {
    uint8_t nonce[NONCE_SIZE];
    uint8_t purpose, detail_size;
    uint8_t detail[TD_MAX_DETAIL_SIZE];
} claim;

typedef struct signed_claim {
    claim claim;
    uint8_t signature[TD_DIGEST_SIZE];
} signed_claim;

/* What both sides sign. The signer's letter keeps one's signature from serving as the other's. */
typedef struct transcript {
    uint8_t signer;
    uint8_t challenge[NONCE_SIZE];
    claim claim;
} transcript;

/* ---- Notes: all that the daemon says after its preface. Each is a status and some bytes. ---- */

static td_status send_note(td_stream *stream, bool is_first, td_status status, const void *bytes,
                           size_t size) {
    uint8_t header[NOTE_HEADER_SIZE] = {status, size & 0xff, size >> 8};
    struct iovec parts[] = {{(void *)&our_preface, is_first ? sizeof our_preface : 0},
                            {header, sizeof header},
                            {(void *)bytes, size}};
    size_t sent;
    TD_TRY(td_stream_write(stream, parts, 3, &sent));
    return sent == parts[0].iov_len + sizeof header + size
               ? TD_OK
               : td_fail(TD_UNAVAILABLE, "the peer is not reading");
}

/* Returns `status`, with this thread's message as it was. */
static td_status refuse(td_stream *stream, bool is_first, td_status status) {
    char message[TD_ERROR_SIZE];
    size_t size = strnlen(td_error_message(), sizeof message - 1);
    memcpy(message, td_error_message(), size);
    td_status sent = send_note(stream, is_first, status, message, size);
    (void)sent; /* a peer that has gone needs no reason */
    return td_fail(status, "%.*s", (int)size, message);
}

static td_status not_tensord(void) {
    return td_fail(TD_FAILED_PRECONDITION, "the peer does not speak tensord's protocol");
}

static td_status receive_note(td_stream *stream, const td_patience *patience, size_t least,
                              td_detail *out_note) {
    uint8_t header[NOTE_HEADER_SIZE];
    TD_TRY(td_stream_read_all(stream, header, sizeof header, patience));
    size_t size = header[1] | (size_t)header[2] << 8;
    if (header[0] == TD_OK && size >= least && size <= TD_MAX_DETAIL_SIZE) {
        out_note->size = size;
        return td_stream_read_all(stream, out_note->bytes, size, patience);
    }
    char message[TD_ERROR_SIZE];
    if (header[0] == TD_OK || header[0] > TD_UNAUTHENTICATED || size > sizeof message) {
        return not_tensord();
    }
    TD_TRY(td_stream_read_all(stream, message, size, patience));
    return td_fail(header[0], "%.*s", (int)size, message);
}

static td_status receive_preface(td_stream *stream, const td_patience *patience,
                                 preface *out_preface) {
    TD_TRY(td_stream_read_all(stream, out_preface, sizeof *out_preface, patience));
    return memcmp(out_preface->magic, our_preface.magic, sizeof our_preface.magic) == 0
               ? TD_OK
               : not_tensord();
}

/* ---- The caller ---- */

static td_status send_claim(td_stream *stream, const td_token *token, const td_knock *knock,
                            const td_patience *patience, transcript *said) {
    said->claim = (claim){.purpose = knock->purpose, .detail_size = knock->detail.size};
    memcpy(said->claim.detail, knock->detail.bytes, knock->detail.size);
    TD_TRY(td_entropy_fill(said->claim.nonce, NONCE_SIZE));
    said->signer = BY_CALLER;
    signed_claim message = {said->claim};
    TD_TRY(td_token_sign(token, said, sizeof *said, message.signature));
    return td_stream_write_all(stream, &message, sizeof message, patience);
}

td_status td_handshake_call(td_stream *stream, const td_token *token, const td_knock *knock,
                            const td_patience *patience, td_detail *out_answer) {
    preface theirs;
    td_detail note;
    transcript said;
    TD_TRY(td_stream_write_all(stream, &our_preface, sizeof our_preface, patience));
    TD_TRY(receive_preface(stream, patience, &theirs));
    TD_TRY(receive_note(stream, patience, NONCE_SIZE, &note));
    memcpy(said.challenge, note.bytes, NONCE_SIZE);
    TD_TRY(send_claim(stream, token, knock, patience, &said));

    uint8_t expected[TD_DIGEST_SIZE];
    said.signer = BY_DAEMON;
    TD_TRY(td_token_sign(token, &said, sizeof said, expected));
    TD_TRY(receive_note(stream, patience, TD_DIGEST_SIZE, &note));
    if (!td_secrets_are_equal(note.bytes, expected, sizeof expected)) {
        return td_fail(TD_UNAUTHENTICATED, "it could not prove that it has the token");
    }
    return receive_note(stream, patience, 0, out_answer ? out_answer : &note);
}

/* ---- The daemon ---- */

static td_status hear_preface(td_stream *stream, const td_patience *patience) {
    preface theirs;
    td_status status = receive_preface(stream, patience, &theirs);
    if (status == TD_OK && theirs.version != VERSION) {
        status = td_fail(TD_FAILED_PRECONDITION,
                         "tensord " TD_VERSION " speaks handshake %d, and the client %d: install "
                         "the same version of both",
                         VERSION, theirs.version);
    }
    return status == TD_FAILED_PRECONDITION ? refuse(stream, true, status) : status;
}

/* Tries every token, so that the time taken does not say which came close. */
static td_status find_signer(const td_token *tokens, size_t count, const transcript *said,
                             const uint8_t *signature, size_t *out_index) {
    *out_index = count;
    for (size_t i = 0; i < count; i++) {
        uint8_t expected[TD_DIGEST_SIZE];
        TD_TRY(td_token_sign(&tokens[i], said, sizeof *said, expected));
        *out_index = td_secrets_are_equal(signature, expected, sizeof expected) ? i : *out_index;
    }
    return *out_index < count ? TD_OK : td_fail(TD_UNAUTHENTICATED, "the token is wrong");
}

td_status td_handshake_hear(td_stream *stream, const td_token *tokens, size_t count,
                            const td_patience *patience, td_knock *out_knock, size_t *out_index) {
    transcript said = {BY_CALLER};
    signed_claim message;
    TD_TRY(hear_preface(stream, patience));
    TD_TRY(td_entropy_fill(said.challenge, NONCE_SIZE));
    TD_TRY(send_note(stream, true, TD_OK, said.challenge, NONCE_SIZE));
    TD_TRY(td_stream_read_all(stream, &message, sizeof message, patience));
    said.claim = message.claim;
    td_status status = said.claim.detail_size > TD_MAX_DETAIL_SIZE
                           ? not_tensord()
                           : find_signer(tokens, count, &said, message.signature, out_index);
    if (status != TD_OK) {
        return refuse(stream, false, status);
    }
    td_stream_trust_peer(stream);
    *out_knock = (td_knock){said.claim.purpose, {said.claim.detail_size}};
    memcpy(out_knock->detail.bytes, said.claim.detail, said.claim.detail_size);

    uint8_t signature[TD_DIGEST_SIZE];
    said.signer = BY_DAEMON;
    TD_TRY(td_token_sign(&tokens[*out_index], &said, sizeof said, signature));
    return send_note(stream, false, TD_OK, signature, sizeof signature);
}

td_status td_handshake_turn_away(td_stream *stream, td_status status) {
    return refuse(stream, true, status);
}

td_status td_handshake_accept(td_stream *stream, const td_detail *answer) {
    return send_note(stream, false, TD_OK, answer ? answer->bytes : NULL,
                     answer ? answer->size : 0);
}

void td_handshake_refuse(td_stream *stream, td_status status) {
    refuse(stream, false, status);
}
