#include "tests/fuzz/mock_peer.h"

#include "tests/fuzz/inner_daemon.h"

#include <unistd.h>

#define ADDRESS "mock"

static byte_queue answers;
static int sockets[8];
static size_t socket_count;

td_status real_check(td_peers *peers, const char *address) THE_REAL(td_peers_check);
td_status check_peer(td_peers *peers, const char *address) IN_PLACE_OF(td_peers_check);
td_status dial_peer(td_peers *peers, const char *address, const td_patience *patience,
                    td_stream **out_stream) IN_PLACE_OF(td_peers_dial);

td_status check_peer(td_peers *peers, const char *address) {
    return strcmp(address, ADDRESS) == 0 ? TD_OK : real_check(peers, address);
}

td_status dial_peer(td_peers *peers, const char *address, const td_patience *patience,
                    td_stream **out_stream) {
    (void)peers, (void)patience;
    fuzz_require(strcmp(address, ADDRESS) == 0);
    if (answers.size == 0 || socket_count == TD_LENGTH(sockets)) {
        return td_fail(TD_UNAVAILABLE, "it has nothing to say");
    }
    int *ours = &sockets[socket_count++], theirs;
    inner_socket_pair(SOCK_STREAM, ours, &theirs);
    fuzz_require(send(*ours, answers.bytes, answers.size, 0) > 0); /* the rest is cut off */
    shutdown(*ours, SHUT_WR);
    answers.size = 0;
    return td_stream_create(theirs, out_stream);
}

void mock_peer_expect(const Fuzz__PeerAnswer *answer) {
    dialogue_pack_bulk(answer->reply, &answers);
    dialogue_fill(answer->payload, &answers);
}

void mock_peer_reset(td_service *service) {
    for (td_stream *idle; (idle = td_peers_take(&service->pulls.peers, ADDRESS));) {
        td_stream_destroy(idle);
    }
    while (socket_count) {
        close(sockets[--socket_count]);
    }
    byte_queue_deinit(&answers);
}
