/* libtensord: sessions with a tensord daemon, the tensors that it keeps, and runs of graphs.
 *
 * A function that can fail returns a td_status, sets its `out_` parameters only on success, and
 * leaves the reason in td_error_message(). Every function may be called from any thread, also on
 * one object at once, except to end that object. Functions that end an object accept NULL.
 * Durations are in seconds. A count comes before its list.
 *
 * A program built against these headers works with every later libtensord.so.0, since each
 * structure is of one of three kinds:
 * - Options and td_step start with their size, which their macro sets. Later versions add fields
 *   past that size, and give a program that lacks them their default, which is always zero.
 * - The library makes each _info and td_trace_ structure, and hands them out by pointer, one at a
 *   time. Later versions add fields at the end.
 * - The rest never change. td_input and td_attribute gain kinds, and td_view functions. */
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
