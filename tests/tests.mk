# The targets that check the product. Included by the top Makefile.
include tests/boards/boards.mk

SANITIZED_BUILD = $(BUILD)/sanitized
UNIT_TESTS = $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))
TEST_C_FILES = $(shell find tests/unit tests/boards tests/bench tests/fuzz data \
	-name '*.[ch]' -o -name '*.ino')
HEADERS = $(shell find proto config supervisor worker -name '*.h')
NODE_TOOLS = tests/interop/node_modules/.bin

.PHONY: test test-packages test-programs unit-test lint format bench

# The ordinary build runs as the caller. The sanitized one runs as an ordinary user, even for root.
test:
	@tests/setup test
	@$(MAKE) -s $(JOBS) test-programs
	@$(MAKE) -s $(JOBS) test-programs BUILD=$(SANITIZED_BUILD) SANITIZE=1 CFLAGS='-O1 -g'
	@$(MAKE) -s unit-test BUILD=$(SANITIZED_BUILD) SANITIZE=1 CFLAGS='-O1 -g'
	tests/run $(BUILD) -q
	tests/run --unprivileged $(SANITIZED_BUILD) -q

# Slow, and only for root: the .deb and the container image, each in a clean Debian root.
test-packages: deb
	@tests/setup test-packages
	tests/packages/bootstrap $(BUILD)/debian-root $(BUILD)/deb/boardmux_*.deb
	tests/run $(BUILD) -q -n 0 tests/packages

test-programs: all test-boards

unit-test: $(UNIT_TESTS)
	@for program in $^; do $$program || exit; done

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(call archives,supervisor worker config proto)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(BASE_LIBS) $(WORKER_LIBS) $(call libraries,cmocka)

-include $(wildcard $(BUILD)/obj/tests/unit/*.d)

lint:
	@tests/setup lint
	@echo clang-format
	@clang-format --dry-run --Werror $(SOURCES) $(HEADERS) $(TEST_C_FILES)
	@echo clang-tidy
	@printf '%s\n' $(SOURCES) $(RELAY_SIM_SOURCES) \
		$(filter-out data/% tests/boards/sketch/% %.h,$(TEST_C_FILES)) | \
		xargs -P $(shell nproc) -I {} clang-tidy --quiet {} -- $(LANGUAGE) -w
	/usr/bin/python3 -m flake8 tests
	shellcheck tests/setup tests/run tests/bench/run tests/packages/bootstrap .ci/run \
		data/boardmux.bash data/packaging/build-deb data/packaging/debian/prerm tests/fuzz/run
	$(NODE_TOOLS)/eslint -c tests/interop/eslint.config.mjs data/web tests
	$(NODE_TOOLS)/tsc -p tests/browser

format:
	clang-format -i $(SOURCES) $(HEADERS) $(TEST_C_FILES)

include tests/bench/bench.mk
include tests/chaos/chaos.mk
include tests/fuzz/fuzz.mk
