/* libtensord: sessions with a tensord daemon, the tensors that it keeps, and runs of graphs.
 *
 * A function that can fail returns a td_status, sets its `out_` parameters only on success, and
 * leaves the reason in td_error_message(). Every function may be called from any thread, also on
 * one object at once, except to end that object. Functions that end an object accept NULL.
 * Durations are in seconds. */
#ifndef TENSORD_TENSORD_H
#define TENSORD_TENSORD_H

#include <tensord/bundle.h>
#include <tensord/dtype.h>
#include <tensord/graph.h>
#include <tensord/inspect.h>
#include <tensord/pull.h>
#include <tensord/run.h>
#include <tensord/session.h>
#include <tensord/shared.h>
#include <tensord/snapshot.h>
#include <tensord/status.h>
#include <tensord/tensor.h>
#include <tensord/trace.h>

#endif
