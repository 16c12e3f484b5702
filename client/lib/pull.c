/* Having the daemon copy tensors from one of its peers. */
#include "client/lib/bundle.h"
#include "client/lib/tensor.h"

#include <tensord/pull.h>

static td_status compose(const char *peer, Td__Describe *wanted, double timeout,
                         Td__Pull *out_pull) {
    td__pull__init(out_pull);
    out_pull->peer = (char *)peer;
    out_pull->wanted = wanted;
    TD_TRY(td_text_require(peer, "peer's address"));
    return td_duration_from_seconds(timeout, "timeout", &out_pull->timeout);
}

td_status td_pull_tensors(td_session *session, const char *peer, size_t count,
                          const char *const *handles, double timeout, td_tensor **out_tensors) {
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_text_require(handles[i], "handle"));
    }
    Td__Describe wanted = TD__DESCRIBE__INIT;
    wanted.n_handles = count;
    wanted.handles = (char **)handles;
    Td__Pull pull;
    TD_TRY(compose(peer, &wanted, timeout, &pull));
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status = td_exchange_send(&exchange, TD_REQUEST(PULL, .pull = &pull));
    if (status == TD_OK) {
        status = td_tensors_receive(&exchange, count, out_tensors);
    }
    td_exchange_deinit(&exchange);
    return status;
}

td_status td_pull_tensor(td_session *session, const char *peer, const char *handle, double timeout,
                         td_tensor **out_tensor) {
    return td_pull_tensors(session, peer, 1, &handle, timeout, out_tensor);
}

td_status td_pull_bundle(td_session *session, const char *peer, const char *name, uint64_t version,
                         double timeout, td_bundle **out_bundle) {
    TD_TRY(td_text_require(name, "bundle's name"));
    Td__Describe wanted = TD__DESCRIBE__INIT;
    wanted.bundle = (char *)name;
    wanted.version = version;
    Td__Pull pull;
    TD_TRY(compose(peer, &wanted, timeout, &pull));
    return td_bundle_call(session, TD_REQUEST(PULL, .pull = &pull), out_bundle);
}
