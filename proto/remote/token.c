#include "proto/remote/token.h"

#include "proto/base/error.h"
#include "proto/remote/tls.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

td_status td_token_parse(const char *text, size_t size, td_token *out_token) {
    for (; size > 0 && isspace((unsigned char)*text); size--) {
        text++;
    }
    while (size > 0 && isspace((unsigned char)text[size - 1])) {
        size--;
    }
    if (size < TD_MIN_TOKEN_LENGTH || size > TD_MAX_TOKEN_LENGTH) {
        return td_invalid("a token has %d to %d characters: `tensorctl credentials` makes one",
                          TD_MIN_TOKEN_LENGTH, TD_MAX_TOKEN_LENGTH);
    }
    td_tls_initialise();
    return EVP_Digest(text, size, out_token->key, NULL, EVP_sha256(), NULL)
               ? TD_OK
               : td_fail(TD_INTERNAL, "SHA-256: %s", td_tls_take_reason());
}

/* The path may be a token that was given in its place, so it is quoted only if the file exists. */
td_status td_secret_check_file(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return td_fail_errno(TD_INVALID_ARGUMENT, "cannot open the file");
    }
    return S_ISREG(facts.st_mode) && (facts.st_mode & (S_IROTH | S_IWOTH))
               ? td_fail(TD_PERMISSION_DENIED, "%s is open to every user: `chmod o-rw` it", path)
               : TD_OK;
}

/* Returns -1 with errno set, or how many bytes it read. */
static ssize_t read_start(const char *path, char *text, size_t capacity) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file < 0) {
        return -1;
    }
    ssize_t size = 0, count;
    while ((count = TEMP_FAILURE_RETRY(read(file, text + size, capacity - size))) > 0) {
        size += count;
    }
    int error = errno;
    close(file);
    errno = error;
    return count < 0 ? -1 : size;
}

td_status td_token_load(const char *path, td_token *out_token) {
    TD_TRY(td_secret_check_file(path));
    char text[2 * TD_MAX_TOKEN_LENGTH];
    ssize_t size = read_start(path, text, sizeof text);
    td_status status = size < 0 ? td_fail_errno(TD_INVALID_ARGUMENT, "cannot read %s", path)
                                : td_annotate(td_token_parse(text, size, out_token), "%s", path);
    explicit_bzero(text, sizeof text);
    return status;
}

void td_token_wipe(td_token *token) {
    explicit_bzero(token, sizeof *token);
}

td_status td_token_sign(const td_token *token, const void *bytes, size_t size,
                        uint8_t *out_signature) {
    return HMAC(EVP_sha256(), token->key, sizeof token->key, bytes, size, out_signature, NULL)
               ? TD_OK
               : td_fail(TD_INTERNAL, "HMAC: %s", td_tls_take_reason());
}

bool td_secrets_are_equal(const void *one, const void *other, size_t size) {
    return CRYPTO_memcmp(one, other, size) == 0;
}
