/* How tensord reports failure: a code, and a message kept for the calling thread. */
#ifndef TENSORD_STATUS_H
#define TENSORD_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

#define TD_API __attribute__((visibility("default")))
#define TD_CHECKED __attribute__((warn_unused_result))

/* The canonical codes, numbered as in gRPC and TensorFlow. */
typedef enum td_status {
    TD_OK = 0,
    TD_CANCELLED = 1,
    TD_UNKNOWN = 2,
    TD_INVALID_ARGUMENT = 3,
    TD_DEADLINE_EXCEEDED = 4,
    TD_NOT_FOUND = 5,
    TD_ALREADY_EXISTS = 6,
    TD_PERMISSION_DENIED = 7,
    TD_RESOURCE_EXHAUSTED = 8,
    TD_FAILED_PRECONDITION = 9,
    TD_ABORTED = 10,
    TD_OUT_OF_RANGE = 11,
    TD_UNIMPLEMENTED = 12,
    TD_INTERNAL = 13,
    TD_UNAVAILABLE = 14,
    TD_DATA_LOSS = 15,
    TD_UNAUTHENTICATED = 16
} td_status;

/* "NotFound", "InvalidArgument" and so on. */
TD_API const char *td_status_name(td_status status);

/* Why this thread's latest failed call failed: one line of printable UTF-8, valid until the
 * thread's next call into the library. */
TD_API const char *td_error_message(void);

/* Returns from the calling function if `call` fails. */
#define TD_TRY(call)                                                                               \
    do {                                                                                           \
        td_status td_try_status_ = (call);                                                         \
        if (td_try_status_ != TD_OK) {                                                             \
            return td_try_status_;                                                                 \
        }                                                                                          \
    } while (0)

#ifdef __cplusplus
}
#endif

#endif
