/* The source of a fused kernel. Any thread. */
#pragma once

#include "kernels/fusion.h"

#include <stdio.h>

/* The elements that a thread takes at a time: 16 bytes of the widest input or output. */
int td_recipe_pack(const td_recipe *recipe);

/* Writes a kernel with this name, which takes td_fused_arguments. */
void td_recipe_write(const td_recipe *recipe, const char *name, FILE *source);
