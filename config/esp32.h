/* Boards with esp32-mcp's HTTP API: a device's `esp32` section, and the ESP32_MCP_ variables. */
#pragma once

#include "proto/error.h"
#include "proto/field.h"

#define ESP32_URL_VARIABLE "ESP32_MCP_URL"
#define ESP32_TOKEN_VARIABLE "ESP32_MCP_TOKEN"
#define ESP32_TIMEOUT_VARIABLE "ESP32_MCP_TIMEOUT"
#define ESP32_DEFAULT_URL "http://esp32-mcp.local"
#define ESP32_TIMEOUT_S 5
#define ESP32_TIMEOUT_S_MAX 600

/* Loaded at run time. Debian's GnuTLS build goes by the second name. */
#define LIBCURL_NAME "libcurl.so.4"
#define LIBCURL_OTHER_NAME "libcurl-gnutls.so.4"

extern const struct field esp32_keys[];

/* What is wrong with it, to follow its name in a sentence; or NULL. It is not quoted. */
const char *esp32_token_flaw(const char *token);
/* 0 unless `text` is a number of seconds within the limit. */
double esp32_parse_timeout(const char *text);

bool esp32_is_in_environment(void);
bool esp32_check_environment(struct error *err);
/* For identity.c: the board that the variables describe, if they do. */
void esp32_add_identity(struct buffer *out);
/* Adds that board to a config's entries, before they are checked. */
void esp32_prepare(json_t *entries);
