/* A JSON file of settings, as people save it. What its keys mean is for config.c to say. */
#pragma once

#include <jansson.h>
#include <tensord/status.h>

/* The result is an object with no repeated key, and is the caller's to json_decref. */
TD_CHECKED td_status td_config_file_read(const char *path, json_t **out_settings);

/* If `value`, a string from that file, is a relative path, makes it start from the file's folder.
 */
TD_CHECKED td_status td_config_file_anchor(const char *path, json_t *value);

/* A new string that spells a number or a boolean. NULL if memory runs out. */
json_t *td_config_file_spell(const json_t *value);

/* "a string", "a list" and so on. */
const char *td_config_file_type_name(const json_t *value);
