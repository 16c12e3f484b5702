#include "daemon/net/remote_keys.h"

#include "proto/base/error.h"

td_status td_remote_options_check(const td_remote_options *options) {
    if (!options->listen) {
        const char *stray = options->token_file        ? "--token-file"
                            : options->read_token_file ? "--read-token-file"
                            : options->tls_cert        ? "--tls-cert"
                            : options->tls_key         ? "--tls-key"
                            : options->is_insecure     ? "--listen-insecure"
                                                       : NULL;
        return stray ? td_invalid("%s does nothing without --listen", stray) : TD_OK;
    }
    if (!options->token_file) {
        return td_invalid("--listen needs --token-file: `tensorctl credentials` makes one");
    }
    return !options->tls_cert == !options->tls_key
               ? TD_OK
               : td_invalid("--tls-cert and --tls-key need each other");
}

td_status td_remote_keys_init(td_remote_keys *keys, const td_remote_options *options) {
    *keys = (td_remote_keys){.token_count = options->read_token_file ? 2 : 1};
    td_token *full = &keys->tokens[TD_FULL_TOKEN], *read = &keys->tokens[TD_READ_TOKEN];
    TD_TRY(td_annotate(td_token_load(options->token_file, full), "--token-file"));
    if (options->read_token_file) {
        TD_TRY(td_annotate(td_token_load(options->read_token_file, read), "--read-token-file"));
        if (td_secrets_are_equal(full, read, sizeof *full)) {
            return td_invalid("--token-file and --read-token-file hold the same token");
        }
    }
    return options->tls_cert ? td_annotate(td_tls_context_for_daemon(options->tls_cert,
                                                                     options->tls_key, &keys->tls),
                                           "--tls-cert and --tls-key")
                             : TD_OK;
}

void td_remote_keys_deinit(td_remote_keys *keys) {
    td_token_wipe(&keys->tokens[TD_FULL_TOKEN]);
    td_token_wipe(&keys->tokens[TD_READ_TOKEN]);
    td_tls_context_release(keys->tls);
}
