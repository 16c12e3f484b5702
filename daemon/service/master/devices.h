/* What a TensorFlow session's config says about devices. Any thread. */
#pragma once

#include "daemon/service/master/master.h"

/* What a session sees if its config says nothing. As in TensorFlow, it prefers a GPU. */
td_device_view td_master_default_view(const td_master *master);

/* Sets the program's view and its share of each GPU, and adds the CPU devices that it asks for. */
TD_CHECKED td_status td_master_choose_devices(td_master *master, const Td__ConfigProto *config,
                                              td_program *program);
