# The fuzz targets, which are also the build with clang. See README.md here.
FUZZ_BUILD = $(BUILD)/fuzz
FUZZ_SOURCES = $(wildcard tests/fuzz/*.c tests/fuzz/*/*.c)
fuzz_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/fuzz/*.c tests/fuzz/$(1)/*.c))
FUZZ_LINK = $(CC) $(SANITIZERS) -fsanitize=fuzzer $(LDFLAGS)
RIG_WRAPS = clock_steady_ms clock_steady_us clock_wall_ms loop_turn
SECONDS = 60

.PHONY: fuzz fuzz-quick fuzz-build fuzz-programs

fuzz: fuzz-build
	@tests/fuzz/run $(FUZZ_BUILD) $(SECONDS) $(FUZZ)

fuzz-quick: fuzz-build
	@tests/fuzz/run $(FUZZ_BUILD) quick $(FUZZ)

fuzz-build:
	@tests/setup fuzz
	@$(MAKE) -s $(JOBS) fuzz-programs BUILD=$(FUZZ_BUILD) CC=clang SANITIZE=1 \
		CFLAGS='-O1 -gline-tables-only -fsanitize=fuzzer-no-link'

# No target needs the other objects. They are here for clang's warnings.
fuzz-programs: $(BUILD)/fuzz-supervisor $(BUILD)/fuzz-worker \
	$(patsubst %.c,$(BUILD)/obj/%.o,$(MAINS) $(RELAY_SIM_SOURCES))

$(BUILD)/fuzz-supervisor: $(call fuzz_objects,supervisor) $(call archives,supervisor config proto)
	$(FUZZ_LINK) -o $@ $^ $(BASE_LIBS)

$(BUILD)/fuzz-worker: $(call fuzz_objects,worker) $(BUILD)/obj/data/esp32/relay_board/board.o \
	$(call archives,worker config proto)
	$(FUZZ_LINK) $(RIG_WRAPS:%=-Wl,--wrap=%) -o $@ $^ $(BASE_LIBS) $(WORKER_LIBS)

$(BUILD)/obj/tests/fuzz/worker/rig.o: config/example.profile.json

-include $(wildcard $(patsubst %.c,$(BUILD)/obj/%.d,$(FUZZ_SOURCES)))
