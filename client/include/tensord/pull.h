/* Pulling: a session's daemon copies tensors from another daemon, into its own host memory.
 *
 * `peer` is an address as the daemon's --peers file spells it; any other is PermissionDenied. The
 * copy is an ordinary handle. While it lives, every pull of the same tensor shares it. A peer that
 * is lost gives Unavailable. */
#ifndef TENSORD_PULL_H
#define TENSORD_PULL_H

#include <tensord/bundle.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `handle` is a handle, a name or "bundle/key" at the peer. */
TD_API TD_CHECKED td_status td_pull_tensor(td_session *session, const char *peer,
                                           const char *handle, double timeout,
                                           td_tensor **out_tensor);

/* Several, all or none. */
TD_API TD_CHECKED td_status td_pull_tensors(td_session *session, const char *peer, size_t count,
                                            const char *const *handles, double timeout,
                                            td_tensor **out_tensors);

/* The peer's current version, whole. NotFound unless that is `version`, or `version` is 0. It gets
 * no name here. */
TD_API TD_CHECKED td_status td_pull_bundle(td_session *session, const char *peer, const char *name,
                                           uint64_t version, double timeout,
                                           td_bundle **out_bundle);

#ifdef __cplusplus
}
#endif

#endif
