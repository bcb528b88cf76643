/* Loads a config as the supervisor does, for the targets of it and of the files that it names. */
#pragma once

#include "proto/base.h"

/* `path` may be a .cfg, which is then read from there. Returns whether it has loaded. */
bool loading_check(const char *path, const char *bytes, size_t length);
