/* The methods that make, extend, describe and end sessions. */
#include "daemon/graph/import.h"
#include "daemon/log.h"
#include "daemon/net/peer.h"
#include "daemon/service/master/call.h"
#include "daemon/service/master/devices.h"
#include "proto/message.h"

#include <inttypes.h>
#include <string.h>

static td_status add_nodes(td_master_session *session, td_extension *extension,
                           const Td__GraphDef *nodes, int64_t version) {
    if (version != session->graph_version) {
        return td_fail(TD_ABORTED, "the graph is at version %" PRId64 ", not %" PRId64,
                       session->graph_version, version);
    }
    TD_TRY(td_import(extension, nodes));
    for (size_t i = 0; session->logs_placement && i < extension->count; i++) {
        const td_node *node = extension->nodes[i];
        td_log(TD_LOG_INFO, "%s: (%s): %s", node->name, node->op_name, node->device->name);
    }
    session->graph_version++;
    return TD_OK;
}

static td_status extend(td_master_session *session, const Td__GraphDef *nodes, int64_t version,
                        int64_t *out_version) {
    td_extension extension;
    td_extension_begin(&extension, session->program);
    td_status status = add_nodes(session, &extension, nodes, version);
    *out_version = session->graph_version;
    return td_extension_end(&extension, status);
}

td_status td_master_create_session(td_master_call *call) {
    const Td__CreateSessionRequest *request = call->request;
    Td__CreateSessionResponse *response = call->response;
    TD_TRY(td_job_leave_loop(&call->job));
    TD_TRY(td_master_session_create(call->master, request->config,
                                    td_peer_find_process(call->stream->peer_inode),
                                    &call->session));
    TD_TRY(extend(call->session, request->graph_def, 0, &response->graph_version));
    response->session_handle = call->session->name;
    return td_master_add(call->session, call->stream->connection, &call->job.cancel);
}

td_status td_master_extend_session(td_master_call *call) {
    const Td__ExtendSessionRequest *request = call->request;
    Td__ExtendSessionResponse *response = call->response;
    TD_TRY(td_job_leave_loop(&call->job));
    TD_TRY(td_master_call_open(call, request->session_handle, 0));
    return extend(call->session, request->graph_def, request->current_graph_version,
                  &response->new_graph_version);
}

/* On a worker, so that an idle session has let go of everything by the time that it answers. */
td_status td_master_close_session(td_master_call *call) {
    const Td__CloseSessionRequest *request = call->request;
    TD_TRY(td_job_leave_loop(&call->job));
    td_status status = td_master_find(call->master, request->session_handle,
                                      call->stream->connection, NULL, &call->session);
    if (status == TD_OK) {
        td_master_remove(call->master, call->session);
    }
    return status == TD_ABORTED ? TD_OK : status; /* it has ended already, as was asked */
}

static void clear_container(td_store *store, const char *container) {
    if (*container && strcmp(container, TD_DEFAULT_CONTAINER) != 0) {
        td_store_clear_container(store, container);
    } else {
        td_store_clear_container(store, TD_DEFAULT_CONTAINER);
        td_store_clear_container(store, "");
    }
}

/* As in TensorFlow, this ends every session of its kind, whichever containers it names. */
td_status td_master_reset(td_master_call *call) {
    const Td__ResetRequest *request = call->request;
    td_store *store = call->job.service->runtime.store;
    TD_TRY(td_job_leave_loop(&call->job));
    td_master_remove(call->master, NULL);
    if (request->n_container == 0) {
        clear_container(store, "");
    }
    for (size_t i = 0; i < request->n_container; i++) {
        clear_container(store, request->container[i]);
    }
    return TD_OK;
}

td_status td_master_list_devices(td_master_call *call) {
    const Td__ListDevicesRequest *request = call->request;
    Td__ListDevicesResponse *response = call->response;
    if (*request->session_handle) {
        TD_TRY(td_master_call_open(call, request->session_handle, 0));
    }
    td_service *service = call->job.service;
    td_device_view view =
        call->session ? call->session->program->view : td_master_default_view(call->master);
    int count = service->runtime.devices.count;
    response->local_device =
        td_message_create_array(&td__device_attributes__descriptor, count, &call->scratch);
    if (!response->local_device) {
        return td_out_of_memory();
    }
    for (int i = 0; i < count; i++) {
        td_device *device = &service->runtime.devices.all[i];
        if (td_device_is_in_view(device, &view)) {
            Td__DeviceAttributes *attributes = response->local_device[response->n_local_device++];
            attributes->name = device->name;
            attributes->device_type = (char *)device->kind;
            attributes->memory_limit = (int64_t)device->memory.quota->limit;
            attributes->incarnation = (uint64_t)service->started + i; /* new at each start */
            attributes->physical_device_desc = device->description;
        }
    }
    return TD_OK;
}
