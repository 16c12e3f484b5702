#include "daemon/net/unix_door.h"

#include "daemon/log.h"
#include "daemon/net/admission.h"
#include "daemon/net/peer.h"
#include "proto/frame.h"
#include "proto/socket.h"
#include "proto/tensord.pb-c.h"

#include <sys/socket.h>
#include <unistd.h>

/* Tells the peer this thread's error message, and hangs up. */
static void refuse(int socket, td_status status) {
    td_log(TD_LOG_WARNING, "refused a connection: %s", td_error_message());
    Td__Reply reply = TD__REPLY__INIT;
    reply.status = status;
    reply.message = (char *)td_error_message();
    uint8_t bytes[TD_FRAME_HEADER_SIZE + 2 * TD_ERROR_SIZE];
    td_frame_header header = {(uint32_t)td__reply__pack(&reply, bytes + TD_FRAME_HEADER_SIZE)};
    td_frame_header_write(&header, bytes);
    td_socket_send(socket, &(struct iovec){bytes, TD_FRAME_HEADER_SIZE + header.message_size}, 1,
                   -1);
    close(socket);
}

static td_status let_in(const td_unix_door *door, int socket) {
    struct ucred peer;
    TD_TRY(td_admission_check_process(socket, door->group, &peer));
    td_process process = td_peer_describe(peer.pid);
    td_log(TD_LOG_DEBUG, "process %d (%s) of user %u connected", process.pid, process.command,
           peer.uid);
    return door->admit(door->context, socket, process);
}

static void on_accept(void *door, int socket, td_status status) {
    if (status == TD_OK) {
        status = let_in(door, socket);
    }
    if (status != TD_OK) {
        refuse(socket, status);
    }
}

td_status td_unix_door_open(td_unix_door *door, td_loop *loop, const char *path, gid_t group,
                            td_admit_function *admit, void *context) {
    *door = (td_unix_door){.group = group, .admit = admit, .context = context};
    TD_TRY(td_socket_file_open(&door->file, path, group));
    td_status status = td_listener_open(&door->listener, loop, door->file.socket, on_accept, door);
    if (status != TD_OK) {
        td_socket_file_close(&door->file);
    }
    return status;
}

void td_unix_door_close(td_unix_door *door) {
    td_listener_close(&door->listener);
    td_socket_file_close(&door->file);
}
