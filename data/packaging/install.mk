# make install, uninstall and deb. Included by the top Makefile.
PREFIX ?= /usr/local
SYSTEM_UNIT_DIR ?= $(PREFIX)/lib/systemd/system
# Unlike lib, share is searched under ~/.local too.
USER_UNIT_DIR ?= $(PREFIX)/share/systemd/user
UDEV_RULES_DIR ?= $(PREFIX)/lib/udev/rules.d

# boardmux finds the rest from where it lies itself, so these cannot be moved apart.
PROGRAM = $(DESTDIR)$(PREFIX)/bin/boardmux
HELPER_DIR = $(DESTDIR)$(PREFIX)/libexec/boardmux
DATA_DIR = $(DESTDIR)$(PREFIX)/share/boardmux

DOC_DIR = $(DESTDIR)$(PREFIX)/share/doc/boardmux
MAN_PAGE = $(DESTDIR)$(PREFIX)/share/man/man1/boardmux.1
COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/boardmux
SYSUSERS = $(DESTDIR)$(PREFIX)/lib/sysusers.d/boardmux.conf
UDEV_RULES = $(DESTDIR)$(UDEV_RULES_DIR)/60-boardmux.rules
SYSTEM_UNITS = $(DESTDIR)$(SYSTEM_UNIT_DIR)/boardmux
USER_UNITS = $(DESTDIR)$(USER_UNIT_DIR)/boardmux

.PHONY: install uninstall deb

# The helpers go first, so that a supervisor which sees itself replaced finds them new too.
install: all
	install -D -t "$(HELPER_DIR)" $(addprefix $(BUILD)/boardmux-,worker jail symbols web relay-sim)
	install -D $(BUILD)/boardmux "$(PROGRAM)"
	install -Dm644 -t "$(DATA_DIR)" $(wildcard config/*.example.json config/example.*.json config/*.schema.json)
	install -Dm644 -t "$(DATA_DIR)/demo" $(filter-out %.o %.elf,$(wildcard data/demo/*))
	install -Dm644 -t "$(DATA_DIR)/esp32/relay_board" data/esp32/relay_board/*
	install -Dm644 -t "$(DATA_DIR)/demo-bench" data/demo-bench/*
	rm -rf "$(DATA_DIR)/web"
	for file in $(patsubst data/%,%,$(shell find data/web -type f)); do \
		install -Dm644 data/$$file "$(DATA_DIR)/$$file" || exit; done
	install -Dm644 -t "$(DOC_DIR)/docs" docs/*.md docs/*.png
	sed -i -E 's|\]\(\.\./config/|](../../../boardmux/|g; s#\[([^]]*)\]\(\.\./(data|systemd)/[^)]*\)#\1#g' \
		"$(DOC_DIR)"/docs/*.md
	install -Dm644 -t "$(DOC_DIR)" README.md
	install -Dm644 data/boardmux.1 "$(MAN_PAGE)"
	install -Dm644 data/boardmux.bash "$(COMPLETION)"
	install -Dm644 systemd/sysusers.conf "$(SYSUSERS)"
	install -Dm644 systemd/60-boardmux.rules "$(UDEV_RULES)"
	install -Dm644 -t "$(DESTDIR)$(SYSTEM_UNIT_DIR)" systemd/system/*
	install -Dm644 -t "$(DESTDIR)$(USER_UNIT_DIR)" systemd/user/*
	sed -i 's|^ExecStart=/usr/bin/boardmux|ExecStart="$(PREFIX)/bin/boardmux"|' \
		"$(SYSTEM_UNITS).service" "$(USER_UNITS).service"

uninstall:
	rm -f "$(PROGRAM)" "$(MAN_PAGE)" "$(COMPLETION)" "$(SYSUSERS)" "$(UDEV_RULES)" \
		"$(SYSTEM_UNITS).service" "$(SYSTEM_UNITS).socket" \
		"$(USER_UNITS).service" "$(USER_UNITS).socket"
	rm -rf "$(HELPER_DIR)" "$(DATA_DIR)" "$(DOC_DIR)"

deb:
	@tests/setup deb
	@data/packaging/build-deb $(BUILD)/deb
