/* Finds the host module that was compiled from the same source as a fatbin or cubin. */
#pragma once

/* Its handle from dlopen, or NULL. It is never closed. */
void *standin_host_module_of(const void *image);
