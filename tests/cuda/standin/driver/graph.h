/* Capturing a stream's work as a graph, in thread-local mode. */
#pragma once

#include "tests/cuda/standin/driver/queue.h"

/* Takes the work. */
CUresult standin_capture(CUgraph graph, standin_work *work);

/* If the queue, or this thread, is capturing, these fail and spoil the capture. */
CUresult standin_forbid_capture(standin_queue *queue, const char *what);
CUresult standin_forbid_thread_capture(const char *what);
