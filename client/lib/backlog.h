/* Bytes that must go out before any new frame, and that no caller stays to send: the rest of a
 * frame whose sender stopped waiting, then requests that ask for no reply. It is a td_list, with no
 * locking. */
#pragma once

#include "client/lib/channel.h"
#include "proto/base/list.h"

/* Each copies the parts, and returns false if memory runs out. */
bool td_backlog_append(td_list *backlog, const struct iovec *parts, size_t count);
bool td_backlog_prepend(td_list *backlog, const struct iovec *parts, size_t count);

/* Sends what fits, and returns what td_channel_send does. */
int td_backlog_send(td_list *backlog, td_channel *channel);

void td_backlog_clear(td_list *backlog);
