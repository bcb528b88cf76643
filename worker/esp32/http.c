#include "worker/esp32/http.h"

#include <netdb.h>
#include <string.h>

#include "config/esp32.h"
#include "config/mdns.h"
#include "proto/clock.h"
#include "worker/esp32/answer.h"
#include "worker/esp32/libcurl.h"

#define HEAD_MAX (16 * KIB)
#define POLL_MS_MAX 1000
#define UNSENT_HINT "Nothing was sent. Check the board's power, its network and its URL."
#define UNSURE_HINT "The board may have acted, and was not asked again. Read its state first."

struct transfer {
	CURLM *multi;
	CURL *easy;
	struct curl_slist *headers;
	struct answer answer;
	size_t head_length;
	bool is_too_long;
};

static const json_t *settings;
static struct error library_fault;

void http_init(const json_t *section)
{
	if (section && libcurl_load(&library_fault))
		settings = section;
}

static void release_transfer(struct transfer *transfer)
{
	libcurl.multi_remove_handle(transfer->multi, transfer->easy);
	libcurl.easy_cleanup(transfer->easy);
	libcurl.multi_cleanup(transfer->multi);
	libcurl.slist_free_all(transfer->headers);
	release_answer(&transfer->answer);
}

static size_t on_head_line(char *line, size_t one, size_t length, void *data)
{
	struct transfer *transfer = data;
	if (length > strlen("HTTP/") && memcmp(line, "HTTP/", strlen("HTTP/")) == 0) {
		buffer_truncate(&transfer->answer.status_line, 0);
		buffer_add(&transfer->answer.status_line, line, length);
	}
	transfer->head_length += length;
	transfer->is_too_long = transfer->head_length > HEAD_MAX;
	return transfer->is_too_long ? 0 : length;
}

static size_t on_body(char *bytes, size_t one, size_t length, void *data)
{
	struct transfer *transfer = data;
	buffer_add(&transfer->answer.body, bytes, length);
	transfer->is_too_long = transfer->answer.body.length > ANSWER_MAX;
	return transfer->is_too_long ? 0 : length;
}

static void add_header(struct transfer *transfer, const char *line)
{
	transfer->headers = libcurl.slist_append(transfer->headers, line);
}

static void compose(struct transfer *transfer, const json_t *body)
{
	CURL *easy = transfer->easy;
	OWNED(text) char *url =
		xasprintf("%s%s", get_text(settings, "url"), get_text(body, "path"));
	OWNED(text) char *credential = xasprintf("X-Api-Token: %s", transfer->answer.token);
	libcurl.easy_setopt(easy, CURLOPT_URL, url);
	add_header(transfer, "Accept: application/json");
	add_header(transfer, "Connection: close");
	if (*transfer->answer.token)
		add_header(transfer, credential);
	if (get_flag(body, "is_post")) {
		libcurl.easy_setopt(easy, CURLOPT_POSTFIELDS, "");
		add_header(transfer,
			   "Content-Type:"); /* Drops libcurl's, which announces a form. */
	}
	libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
	libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "boardmux/" BOARDMUX_VERSION);
}

/* libcurl repeats a request only on a connection that it has used before, and these have none. */
static void begin(struct transfer *transfer, const json_t *body)
{
	CURL *easy = transfer->easy = libcurl.easy_init();
	transfer->multi = libcurl.multi_init();
	double timeout_s = json_number_value(json_object_get(settings, "timeout_s"));
	libcurl.easy_setopt(easy, CURLOPT_TIMEOUT_MS,
			    (long)((timeout_s ?: ESP32_TIMEOUT_S) * 1000) ?: 1L);
	libcurl.easy_setopt(easy, CURLOPT_PROXY, "");
	libcurl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	libcurl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	libcurl.easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* A time-out waits for no look-up. */
#endif
	/* Over mDNS nobody says that there is no IPv6 address, so asking costs seconds. */
	if (name_is_mdns(get_text(settings, "url")))
		libcurl.easy_setopt(easy, CURLOPT_IPRESOLVE, (long)CURL_IPRESOLVE_V4);
	libcurl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_head_line);
	libcurl.easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
	libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
	compose(transfer, body);
	libcurl.multi_add_handle(transfer->multi, easy);
}

/* Fails only if it is cancelled. */
static bool await_end(struct transfer *transfer, struct request *request, CURLcode *code,
		      struct error *err)
{
	for (int count; request_pump(request, clock_steady_ms(), err);) {
		libcurl.multi_perform(transfer->multi, &count);
		const CURLMsg *end = libcurl.multi_info_read(transfer->multi, &count);
		if (end) {
			*code = end->data.result;
			return true;
		}
		struct curl_waitfd link = { CHILD_LINK_FD, CURL_WAIT_POLLIN, 0 };
		libcurl.multi_poll(transfer->multi, &link, 1, POLL_MS_MAX, NULL);
	}
	return false;
}

/* In Python's words where there are some. libcurl's own details may quote the board. */
static char *reason_for(const struct transfer *transfer, CURLcode code)
{
	long cause = 0;
	libcurl.easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &cause);
	if (code == CURLE_OPERATION_TIMEDOUT)
		return xstrdup("timed out");
	if (code == CURLE_COULDNT_RESOLVE_HOST)
		return xasprintf("[Errno %d] %s", EAI_NONAME, gai_strerror(EAI_NONAME));
	if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY)
		return xstrdup("its reply is not HTTP");
	if (cause && (code == CURLE_COULDNT_CONNECT || code == CURLE_RECV_ERROR))
		return xasprintf("[Errno %ld] %s", cause, strerror((int)cause));
	return xstrdup(libcurl.easy_strerror(code));
}

static bool explain(const struct transfer *transfer, CURLcode code, bool is_post, struct error *err)
{
	const char *url = get_text(settings, "url");
	long sent = 0;
	libcurl.easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &sent);
	const char *hint = !sent ? UNSENT_HINT : is_post ? UNSURE_HINT : "";
	if (transfer->is_too_long)
		return fail(err, ERR_COMMAND, hint, ANSWER_TOO_LARGE);
	if (code == CURLE_COULDNT_RESOLVE_HOST && name_is_mdns(url))
		hint = "Use the board's address, or run `boardmux doctor` to see whether this "
		       "machine can look up .local names.";
	OWNED(text) char *reason = reason_for(transfer, code);
	return fail(err, code == CURLE_OPERATION_TIMEDOUT ? ERR_TIMEOUT : ERR_COMMAND, hint,
		    "cannot reach ESP32 at %s: %s", url, reason);
}

static json_t *perform(struct request *request, struct error *err)
{
	OWNED(transfer) struct transfer transfer = {
		.answer.token = get_text(request->body, "token") ?: ""
	};
	CURLcode code;
	begin(&transfer, request->body);
	if (!await_end(&transfer, request, &code, err))
		return NULL;
	if (code != CURLE_OK) {
		explain(&transfer, code, get_flag(request->body, "is_post"), err);
		return NULL;
	}
	libcurl.easy_getinfo(transfer.easy, CURLINFO_RESPONSE_CODE, &transfer.answer.status);
	return answer_interpret(&transfer.answer, err);
}

void http_request(struct request *request)
{
	struct error err = library_fault;
	json_t *result = settings ? perform(request, &err) : NULL;
	request_answer(request, result, result, &err);
}
