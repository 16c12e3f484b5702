/* A secret that a daemon shares with its clients. No message quotes one. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

enum { TD_MIN_TOKEN_LENGTH = 16, TD_MAX_TOKEN_LENGTH = 1024, TD_DIGEST_SIZE = 32 };

/* Only the digest of the text is kept. That is as secret as the text, so wipe it after use. */
typedef struct td_token {
    uint8_t key[TD_DIGEST_SIZE];
} td_token;

/* White space around the text is no part of it. */
TD_CHECKED td_status td_token_parse(const char *text, size_t size, td_token *out_token);
/* Refuses a file that every user may read or write. */
TD_CHECKED td_status td_token_load(const char *path, td_token *out_token);
void td_token_wipe(td_token *token);

/* HMAC-SHA256, of TD_DIGEST_SIZE bytes. */
TD_CHECKED td_status td_token_sign(const td_token *token, const void *bytes, size_t size,
                                   uint8_t *out_signature);
/* Takes the same time wherever they differ. */
bool td_secrets_are_equal(const void *one, const void *other, size_t size);
/* Fails if the file is missing, or every user may read or write it. */
TD_CHECKED td_status td_secret_check_file(const char *path);
