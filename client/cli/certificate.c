#include "client/cli/certificate.h"

#include "client/cli/command.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

enum {
    SERIAL_BITS = 127,
    CLOCK_SKEW_SECONDS = 24 * 60 * 60, /* that it is valid for before it was made */
};

static EVP_PKEY *generate_key(void) {
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_id(EVP_PKEY_EC, NULL);
    if (context && EVP_PKEY_keygen_init(context) == 1 &&
        EVP_PKEY_CTX_set_ec_paramgen_curve_nid(context, NID_X9_62_prime256v1) == 1) {
        EVP_PKEY_keygen(context, &key);
    }
    EVP_PKEY_CTX_free(context);
    return key;
}

/* The subject has the serial number in it, so that one file can hold several daemons'
 * certificates: a verifier finds an issuer by its name. */
static bool identify(X509 *certificate) {
    BIGNUM *serial = BN_new();
    char *digits = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY)
                       ? BN_bn2hex(serial)
                       : NULL;
    char name[64];
    snprintf(name, sizeof name, "tensord %s", digits ? digits : "");
    X509_NAME *subject = X509_get_subject_name(certificate);
    bool is_done = digits && BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
                   X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC,
                                              (unsigned char *)name, -1, -1, 0) &&
                   X509_set_issuer_name(certificate, subject);
    OPENSSL_free(digits);
    BN_free(serial);
    return is_done;
}

static bool add_extension(X509 *certificate, int kind, const char *value) {
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, kind, value);
    bool is_added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return is_added;
}

static bool is_address(const char *host) {
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    bool is_parsed = address != NULL;
    ASN1_OCTET_STRING_free(address);
    return is_parsed;
}

static bool is_name(const char *host) {
    const char *rest = strncmp(host, "*.", 2) == 0 ? host + 2 : host;
    return *rest && !rest[strspn(rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                       "0123456789-_.")];
}

static bool add_hosts(X509 *certificate, const char *const *hosts, size_t count) {
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool is_whole = names != NULL;
    for (size_t i = 0; is_whole && i < count; i++) {
        int kind = is_address(hosts[i]) ? GEN_IPADD : GEN_DNS;
        GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, kind, hosts[i], 0);
        is_whole = name && sk_GENERAL_NAME_push(names, name);
    }
    is_whole = is_whole && X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
    GENERAL_NAMES_free(names);
    return is_whole;
}

/* It is no authority, so whoever trusts it trusts these hosts and no others. */
static bool fill(X509 *certificate, EVP_PKEY *key, const char *const *hosts, size_t host_count,
                 int days) {
    return X509_set_version(certificate, 2) && identify(certificate) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -CLOCK_SKEW_SECONDS) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
           X509_set_pubkey(certificate, key) &&
           add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(certificate, NID_ext_key_usage, "serverAuth") &&
           add_hosts(certificate, hosts, host_count) && X509_sign(certificate, key, EVP_sha256());
}

td_status write_certificate(const char *const *hosts, size_t host_count, int days,
                            FILE *certificate_file, FILE *key_file) {
    for (size_t i = 0; i < host_count; i++) {
        if (!is_address(hosts[i]) && !is_name(hosts[i])) {
            return failure(TD_INVALID_ARGUMENT, "\"%s\" is not a host's name or IP address",
                           hosts[i]);
        }
    }
    EVP_PKEY *key = generate_key();
    X509 *certificate = X509_new();
    bool is_written = key && certificate && fill(certificate, key, hosts, host_count, days) &&
                      PEM_write_X509(certificate_file, certificate) &&
                      PEM_write_PrivateKey(key_file, key, NULL, NULL, 0, NULL, NULL);
    X509_free(certificate);
    EVP_PKEY_free(key);
    if (!is_written) {
        const char *reason = ERR_reason_error_string(ERR_peek_last_error());
        return failure(TD_INTERNAL, "cannot make a certificate: %s",
                       reason ? reason : "OpenSSL failed");
    }
    return TD_OK;
}
