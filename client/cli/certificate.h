/* Makes a key, and a certificate for a TLS server that is signed with it. */
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <tensord/status.h>

/* Each host is a name or an IP address. Writes both in PEM. */
TD_CHECKED td_status write_certificate(const char *const *hosts, size_t host_count, int days,
                                       FILE *certificate_file, FILE *key_file);
