/*
 * A worker's real request handlers, between a scripted supervisor and a scripted board with the
 * example profile. Both are socketpairs. The clock jumps at each turn, so no wait takes time.
 */
#pragma once

#include "proto/message.h"

/* Adds a request to the script. Takes `body`. The board answers its first bytes with `answer`. */
void rig_add(json_t *script, enum message_type type, json_t *body, const struct buffer *answer);

/* Each request must get one answer, and the board no command that needs a confirmation. */
void rig_play(const json_t *script);
