/* Runs the network in this process, reading its weights where they are mapped. */
#pragma once

#include "idx.h"
#include "network.h"

/* Whether the views are a network for these images. A failure is explained on stderr. */
bool parameters_fit(const td_view parameters[PARAMETER_COUNT], const dataset *data);

/* The percentage of the images that the network labels correctly. */
double percent_correct(const td_view parameters[PARAMETER_COUNT], const dataset *data);
