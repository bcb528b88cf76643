#include "config/termapy/cfg_keys.h"

#include <limits.h>

#include "config/keys.h"
#include "config/profile/python_regex.h"

/* clang-format off */
#define TOP(key) { { NULL, key, 0 } }
#define RENAMED(key, older, until) { { NULL, key, 0 }, { NULL, older, until } }
#define SERIAL(key, oldest) { { "serial", key, 0 }, { NULL, key, 22 }, { NULL, oldest, 4 } }
#define ROUTING(key) { { "ndjson_field_routing", key, 0 } }

const struct cfg_key cfg_keys[] = {
	{ SERIAL("port", NULL), CFG_TEXT, "serial", "port", .max = 1024 },
	{ SERIAL("baud_rate", "baudrate"), CFG_NUMBER, "serial", "baudrate", .min = 1,
	  .max = INT32_MAX },
	{ SERIAL("byte_size", "bytesize"), CFG_NUMBER, "serial", "data_bits", .min = 5, .max = 8 },
	{ SERIAL("stop_bits", "stopbits"), CFG_NUMBER, "serial", "stop_bits", .min = 1, .max = 2 },
	{ SERIAL("parity", NULL), CFG_WORD, "serial", "parity",
	  .words = CHOICES("N", "none", "E", "even", "O", "odd", "M", "mark", "S", "space") },
	{ SERIAL("flow_control", NULL), CFG_WORD, "serial", "flow_control",
	  .words = CHOICES("none", "none", "rtscts", "rtscts", "xonxoff", "xonxoff", "manual", "none") },

	{ RENAMED("eol", "line_ending", 28), CFG_EOL, "dialogue", "eol", .max = EOL_MAX },
	{ RENAMED("eol_rx", "rx_newline", 28), CFG_WORD, "dialogue", "eol_rx",
	  .words = CHOICES("auto", "auto", "cr", "cr", "lf", "lf", "crlf", "crlf") },
	{ TOP("encoding"), CFG_WORD, "dialogue", "encoding",
	  .words = CHOICES("utf-8", "utf-8", "utf8", "utf-8", "ascii", "ascii", "us-ascii", "ascii",
			   "latin-1", "latin-1", "latin1", "latin-1", "iso-8859-1", "latin-1",
			   "iso8859-1", "latin-1", "cp1252", "cp1252", "windows-1252", "cp1252") },
	{ RENAMED("cmd_prefix", "repl_prefix", 6), CFG_TEXT, "dialogue", "cmd_prefix", .min = 1,
	  .max = 8 },
	{ TOP("protocol"), CFG_WORD, "dialogue", "protocol",
	  .words = CHOICES("text", "text", "ndjson", "ndjson") },
	{ ROUTING("response_id"), CFG_TEXT, "dialogue", "id_field", .min = 1, .max = 256 },
	{ ROUTING("error_field"), CFG_TEXT, "dialogue", "error_field", .min = 1, .max = 256 },
	{ ROUTING("event_field"), CFG_TEXT, "dialogue", "event_field", .min = 1, .max = 256 },
	{ TOP("request_mode"), CFG_SWITCH, "dialogue", .name = "request_mode" },
	{ TOP("strip_device_echo"), CFG_SWITCH, "dialogue", .name = "strip_echo" },
	{ TOP("request_err_pattern"), CFG_REGEX, "dialogue", "request_err_pattern",
	  .max = PYTHON_REGEX_LENGTH_MAX },
	{ TOP("default_response_timeout_ms"), CFG_NUMBER, "dialogue", "default_timeout_ms",
	  .max = FIELD_MS_MAX },
	{ RENAMED("cmd_delay_ms", "inter_cmd_delay_ms", 6), CFG_NUMBER, "dialogue", "cmd_delay_ms",
	  .max = 60000 },
	{ TOP("tx_char_delay_ms"), CFG_NUMBER, "dialogue", "char_delay_ms",
	  .max = CHAR_DELAY_MS_MAX },
	{ TOP("tx_line_delay_ms"), CFG_NUMBER, "dialogue", "line_delay_ms",
	  .max = LINE_DELAY_MS_MAX },
	{ TOP("proto_frame_gap_ms"), CFG_NUMBER, "dialogue", "frame_gap_ms", .max = 60000 },

	{ TOP("profile_path"), CFG_TEXT, NULL, "profile_path", .max = PATH_MAX },
	{ .name = NULL },
};
/* clang-format on */
