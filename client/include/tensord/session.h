/* A session: one connection to a daemon, and everything held through it. */
#ifndef TENSORD_SESSION_H
#define TENSORD_SESSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct td_session td_session;

/* Any timeout is a number of seconds or one of these. As in every option, zero sets no limit. */
#define TD_FOREVER 0.0
#define TD_NO_WAIT 1e-9

/* The library's version, such as "0.1.0". */
TD_API const char *td_version(void);

/* `address` is a socket path, tls://HOST:PORT or tcp://HOST:PORT. NULL means $TENSORD_ADDRESS, then
 * the user's private socket.
 *
 * In that last case it starts a daemon if none listens: $TENSORD_DAEMON, else `tensord` on the
 * PATH, else the installed one. That daemon outlives the caller, and exits after a minute with no
 * sessions, no views and nothing named. A session that has lost its daemon never gets another. */
TD_API TD_CHECKED td_status td_connect(const char *address, td_session **out_session);

/* The same, but it starts nothing: with no daemon there, it fails with Unavailable. */
TD_API TD_CHECKED td_status td_connect_existing(const char *address, td_session **out_session);

/* Options start with their own size, so that later versions can add to them. Write
 * TD_CONNECT_OPTIONS(.token_file = "keys/token"). Zero is each field's default. */
typedef struct td_connect_options {
    size_t size;
    /* Credentials for a remote daemon, which a socket path ignores. */
    const char *token;      /* with neither of these: $TENSORD_TOKEN, then $TENSORD_TOKEN_FILE */
    const char *token_file; /* read if there is no `token` */
    const char *ca_file;    /* PEM to trust: else $TENSORD_CA_FILE, then the system's authorities */
} td_connect_options;

#define TD_CONNECT_OPTIONS(...)                                                                    \
    (&(const td_connect_options){.size = sizeof(td_connect_options), __VA_ARGS__})

/* td_connect with options, which may be NULL, and are not borrowed. A wrong token, or a
 * certificate that is not trusted, gives Unauthenticated. */
TD_API TD_CHECKED td_status td_connect_with(const char *address, const td_connect_options *options,
                                            td_session **out_session);

/* Gives up the session's holds, graphs and private variables. Its views stay valid. Its other
 * objects must still be ended, and calls on them that need the daemon fail with Unavailable.
 *
 * The same calls fail in a forked child, which connects anew. The views that it inherited stay
 * valid, and nothing that it ends or leaves behind affects its parent. */
TD_API void td_disconnect(td_session *session);

/* Keeps the pointer valid past td_disconnect, which gives up the reference that connecting made. So
 * one thread may disconnect while others still call, and their calls fail with Unavailable. */
TD_API td_session *td_session_retain(td_session *session);
TD_API void td_session_release(td_session *session);

/* A random number that the daemon chose at its start. Sessions with the same one share handles. */
TD_API uint64_t td_daemon_id(const td_session *session);

/* Returns once the daemon has seen every release so far. Without it they go with the next call, or
 * within 100 ms; those of large tensors go at once. */
TD_API TD_CHECKED td_status td_flush(td_session *session);

/* Asks the daemon to exit, as SIGTERM does, and waits until it has closed the connection. One
 * with --state-dir saves a snapshot first: if that fails, so does this, and the daemon goes on. */
TD_API TD_CHECKED td_status td_stop_daemon(td_session *session);

/* A way to end a thread's waits early. Zeroed is none. */
typedef struct td_interrupt {
    bool (*check)(void *context);
    void *context;
} td_interrupt;

/* Sets the calling thread's interrupt, and returns the one it had. While a call of this thread's
 * waits, for whatever reason, it calls `check` about every 50 ms. On true the call fails with
 * Cancelled, and may or may not take effect. The session stays usable, and whatever a late reply
 * brings is released. `check` may itself call the library. */
TD_API td_interrupt td_set_interrupt(td_interrupt interrupt);

#ifdef __cplusplus
}
#endif

#endif
