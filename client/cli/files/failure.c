#include "client/cli/files/failure.h"

#include <errno.h>
#include <string.h>

td_status fail_to(const char *verb) {
    td_status status = TD_FAILED_PRECONDITION;
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) {
        status = TD_RESOURCE_EXHAUSTED;
    } else if (errno == EACCES || errno == EPERM || errno == EROFS) {
        status = TD_PERMISSION_DENIED;
    }
    return failure(status, "cannot %s it: %s", verb, strerror(errno));
}

td_status within(td_status status, const char *what, const char *name) {
    return status == TD_OK ? TD_OK
                           : failure(status, "%s \"%.300s\": %s", what, name, failure_message());
}
