#include "daemon/service/arrivals.h"

#include "daemon/service/bulk/side.h"
#include "daemon/service/client.h"

td_status td_arrivals_direct(void *context, const td_arrival *arrival) {
    td_service *service = context;
    switch (arrival->knock.purpose) {
    case TD_PURPOSE_SESSION:
    case TD_PURPOSE_RESUME:
        return td_client_arrive(service, arrival);
    case TD_PURPOSE_BULK:
        return td_side_arrive(service, arrival);
    }
    return td_fail(TD_UNIMPLEMENTED, "tensord " TD_VERSION " does not know purpose %d",
                   arrival->knock.purpose);
}
