/* tensorctl credentials. */
#include "client/cli/certificate.h"
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TOKEN_BYTES = 32, DEFAULT_DAYS = 825, MOST_DAYS = 36500 };
enum { TOKEN, READ_TOKEN, CERTIFICATE, KEY, FILE_COUNT };

static const struct {
    const char *name, *json_key;
    mode_t mode;
} kinds[FILE_COUNT] = {
    [TOKEN] = {"token", "token_file", 0600},
    [READ_TOKEN] = {"read-token", "read_token_file", 0600},
    [CERTIFICATE] = {"cert.pem", "tls_cert", 0644},
    [KEY] = {"key.pem", "tls_key", 0600},
};

typedef struct output {
    char *path;
    FILE *file; /* NULL unless this command made it */
} output;

static td_status cannot(const char *action, const char *path) {
    return failure(errno == EEXIST ? TD_ALREADY_EXISTS : TD_FAILED_PRECONDITION, "cannot %s %s: %s",
                   action, path, strerror(errno));
}

/* Unbuffered, so that no copy of a secret is left in a buffer, and a failed write shows at once. */
static td_status create(output *self, mode_t mode) {
    int descriptor = open(self->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0 || !(self->file = fdopen(descriptor, "w"))) {
        return cannot("make", self->path);
    }
    setbuf(self->file, NULL);
    return TD_OK;
}

static td_status write_token(const output *self) {
    unsigned char bytes[TOKEN_BYTES];
    char text[2 * TOKEN_BYTES + 1];
    if (getentropy(bytes, sizeof bytes) != 0) {
        return cannot("get random bytes for", self->path);
    }
    for (size_t i = 0; i < TOKEN_BYTES; i++) {
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    }
    text[sizeof text - 1] = '\n';
    bool is_written = fwrite(text, sizeof text, 1, self->file) == 1;
    explicit_bzero(bytes, sizeof bytes);
    explicit_bzero(text, sizeof text);
    return is_written ? TD_OK : cannot("write", self->path);
}

static td_status certify(const invocation *call, int days, const output *outputs) {
    char machine[HOST_NAME_MAX + 1] = "localhost";
    gethostname(machine, sizeof machine - 1);
    const char *usual[] = {machine, "localhost", "127.0.0.1", "::1"};
    size_t given = call->operand_count - 1;
    return write_certificate(given ? call->operands + 1 : usual,
                             given ? given : sizeof usual / sizeof *usual, days,
                             outputs[CERTIFICATE].file, outputs[KEY].file);
}

static td_status write_all(const invocation *call, int days, output *outputs) {
    if (mkdir(call->operands[0], S_IRWXU) != 0 && errno != EEXIST) {
        return cannot("make", call->operands[0]);
    }
    for (int i = 0; i < FILE_COUNT; i++) {
        TD_TRY(create(&outputs[i], kinds[i].mode));
    }
    TD_TRY(write_token(&outputs[TOKEN]));
    TD_TRY(write_token(&outputs[READ_TOKEN]));
    TD_TRY(certify(call, days, outputs));
    for (int i = 0; i < FILE_COUNT; i++) {
        TD_TRY(fsync(fileno(outputs[i].file)) == 0 ? TD_OK : cannot("write", outputs[i].path));
    }
    return TD_OK;
}

static void report(const invocation *call, const output *outputs) {
    if (call->json) {
        json_t *record = json_object();
        for (int i = 0; i < FILE_COUNT; i++) {
            json_object_set_new(record, kinds[i].json_key, text_json(outputs[i].path));
        }
        print_json(record);
        return;
    }
    printf("Start the daemon with:\n"
           "  tensord --listen HOST:PORT --token-file %s --read-token-file %s --tls-cert %s "
           "--tls-key %s\n"
           "Give each client a token and the certificate, and set:\n"
           "  TENSORD_ADDRESS=tls://HOST:PORT TENSORD_TOKEN_FILE=%s TENSORD_CA_FILE=%s\n",
           outputs[TOKEN].path, outputs[READ_TOKEN].path, outputs[CERTIFICATE].path,
           outputs[KEY].path, outputs[TOKEN].path, outputs[CERTIFICATE].path);
}

static exit_code run_credentials(const invocation *call) {
    double days = option_number(call, "days", DEFAULT_DAYS);
    if (days < 1 || days > MOST_DAYS) {
        return refuse(call, "--days takes 1 to %d", MOST_DAYS);
    }
    output outputs[FILE_COUNT];
    for (int i = 0; i < FILE_COUNT; i++) {
        outputs[i] = (output){formatted("%s/%s", call->operands[0], kinds[i].name)};
    }
    td_status status = write_all(call, (int)days, outputs);
    if (status == TD_OK) {
        report(call, outputs);
    }
    for (int i = 0; i < FILE_COUNT; i++) {
        if (outputs[i].file) {
            fclose(outputs[i].file);
            if (status != TD_OK) {
                unlink(outputs[i].path);
            }
        }
        free(outputs[i].path);
    }
    return conclude(call, status);
}

static const option options[] = {
    {"days", 0, "N", "how long the certificate is valid (default: 825)", VALUE_COUNT},
    {0},
};

const command credentials_command = {
    .name = "credentials",
    .operands = "FOLDER [HOST]...",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .completes = {VALUE_FILE},
    .summary = "Make tokens and a certificate for `tensord --listen`",
    .details = "It writes token, read-token, cert.pem and key.pem in the folder, and replaces "
               "nothing. Only you can read the tokens and the key.\n"
               "The certificate is self-signed, for each name or IP address by which clients will "
               "reach the daemon. With none given, it is for this machine's name and loopback.",
    .examples = "tensorctl credentials keys trainer.example.com 10.0.0.5",
    .options = options,
    .need = NEEDS_NO_DAEMON,
    .run = run_credentials,
};
