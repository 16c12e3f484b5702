/* Bundles: many tensors under one name, replaced in one step. */
#ifndef TENSORD_BUNDLE_H
#define TENSORD_BUNDLE_H

#include <stdbool.h>
#include <tensord/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One version of a bundle, held. Later versions do not change it. */
typedef struct td_bundle td_bundle;

typedef struct td_member {
    const char *key;
    td_input value;
} td_member;

typedef struct td_publish_options {
    size_t size;
    double ttl;
    /* Fail with Aborted unless the current version is `expected_version`; 0 expects no bundle. */
    bool conditional;
    uint64_t expected_version;
    const char *device; /* for every member; NULL leaves each where it is */
} td_publish_options;

#define TD_PUBLISH_OPTIONS(...)                                                                    \
    (&(const td_publish_options){.size = sizeof(td_publish_options), __VA_ARGS__})

/* Makes the members the bundle's next version, all or none. Versions count from 1. `options` and
 * `out_version` may be NULL. */
TD_API TD_CHECKED td_status td_publish(td_session *session, const char *name, size_t count,
                                       const td_member *members, const td_publish_options *options,
                                       uint64_t *out_version);

/* The current version, or NotFound. */
TD_API TD_CHECKED td_status td_get_bundle(td_session *session, const char *name,
                                          td_bundle **out_bundle);

/* Waits until the bundle has a version above `newer_than`, and returns the latest. */
TD_API TD_CHECKED td_status td_wait_bundle(td_session *session, const char *name,
                                           uint64_t newer_than, double timeout,
                                           td_bundle **out_bundle);

TD_API void td_bundle_destroy(td_bundle *bundle);

TD_API uint64_t td_bundle_version(const td_bundle *bundle);
TD_API size_t td_bundle_count(const td_bundle *bundle);

/* Members are in the order of publishing, and belong to the bundle: retain one to keep it longer.
 * Mapping one that is in host memory needs no call to the daemon. Each returns NULL if there is no
 * such member. */
TD_API const char *td_bundle_key(const td_bundle *bundle, size_t index);
TD_API td_tensor *td_bundle_tensor(const td_bundle *bundle, size_t index);
TD_API td_tensor *td_bundle_find(const td_bundle *bundle, const char *key);

#ifdef __cplusplus
}
#endif

#endif
