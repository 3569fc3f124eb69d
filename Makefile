MODULE  := github.com/sandprof/sandprof
VERSION ?= $(shell git describe --tags --always --dirty --abbrev=12 2>/dev/null || echo devel)
PREFIX  ?= /usr/local
BIN     ?= bin
DIST    ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# The agent is for Linux alone.
AGENT := $(if $(filter linux Linux,$(or $(GOOS),$(shell uname -s))),agent)

# Extra arguments, as in: make test TESTFLAGS=-v, make bench BENCHFLAGS=-quick
TESTFLAGS  ?=
BENCHFLAGS ?=
DASHBOARDFLAGS ?=
SOAKFLAGS ?=
# How long each fuzzer runs, and a pattern that picks some by folder and name, as in: make fuzz FUZZ=window/ring
FUZZTIME ?= 1m
FUZZ     ?=

GOBUILD := CGO_ENABLED=0 go build -trimpath -buildvcs=false
LINK    := -s -w -X main.version=$(VERSION)
# The agent starts in a stub that records the signal dispositions it inherited,
# before Go's runtime replaces them.
ENTRY   := -E $(MODULE)/agent/internal/supervise.entry

# The packages whose goroutines share state.
CONCURRENT := ./agent ./agent/goprofile ./agent/mark $(addprefix ./agent/internal/,courier outbox wake stacks/ptrace stacks/upload) \
	./collector/... ./exporters/pull ./exporters/stdout ./internal/transport ./platforms/host ./platforms/remote

.PHONY: build agent install install-completions dist demo dashboard test test-release surface sample race fuzz soak otelcol lint bench clean

build: $(AGENT)
	$(GOBUILD) -ldflags '$(LINK)' -o '$(BIN)/sandprof' ./cmd/sandprof

agent:
	$(GOBUILD) -ldflags '$(LINK) $(ENTRY)' -o '$(BIN)/sandprof-agent' ./cmd/sandprof-agent

# Under sudo, Go is often not on the path. What make build left is then installed.
install: $(if $(shell command -v go),build) install-completions
	@test -f '$(BIN)/sandprof' || { echo 'Go is not on the path; run make build first' >&2; exit 1; }
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 $(if $(AGENT),'$(BIN)/sandprof-agent') '$(BIN)/sandprof' '$(DESTDIR)$(PREFIX)/bin'

# Debian's zsh looks in vendor-completions for what packages bring.
ZSH_FUNCTIONS ?= site-functions
SHARE = $(DESTDIR)$(PREFIX)/share

# bash and fish load a script by the name of the program.
install-completions:
	install -d '$(SHARE)/bash-completion/completions' '$(SHARE)/zsh/$(ZSH_FUNCTIONS)' '$(SHARE)/fish/vendor_completions.d'
	install -m 644 cmd/sandprof/completions/sandprof.zsh '$(SHARE)/zsh/$(ZSH_FUNCTIONS)/_sandprof'
	for program in sandprof sandprof-agent; do \
		install -m 644 cmd/sandprof/completions/sandprof.bash '$(SHARE)'/bash-completion/completions/$$program && \
		install -m 644 cmd/sandprof/completions/sandprof.fish '$(SHARE)'/fish/vendor_completions.d/$$program.fish || exit; \
	done

dist:
	packaging/dist.sh '$(VERSION)' '$(DIST)' '$(PLATFORMS)'

demo: build
	rm -rf out/demo
	'$(BIN)/sandprof-agent' run --id demo --out out/demo -- sh examples/session/session.sh 2>&1 | cat
	'$(BIN)/sandprof' report out/demo
	'$(BIN)/sandprof' flamegraph -o out/flamegraph.html out/demo
	@echo 'The flame graph is in out/flamegraph.html'

dashboard: build
	$(GOBUILD) -o '$(BIN)/dashboard-example' ./examples/dashboard
	exec '$(BIN)/dashboard-example' $(DASHBOARDFLAGS)

# With the build's own settings, Go compiles no dependency again.
test test-release surface sample fuzz lint: export CGO_ENABLED := 0
test test-release surface sample fuzz lint: export GOFLAGS += -trimpath

# A test that lacks a tool skips, and names the tool in TEST_SKIP_LOG. The longest package goes first.
test:
	@skipped=$$(mktemp) && trap 'rm -f "$$skipped"' EXIT; \
	TEST_SKIP_LOG=$$skipped go test -count=1 -timeout 20m $(TESTFLAGS) ./internal/e2e ./...; status=$$?; \
	if [ -s "$$skipped" ]; then \
		echo 'Skipped for want of these (number of tests first):'; sort "$$skipped" | uniq -c; \
	else \
		echo 'Nothing was skipped.'; \
	fi; \
	exit $$status

# What is too heavy for make test: the packages, and the agent on an emulated arm64 machine.
test-release: export TEST_ARM64_ROOT ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sandprof/arm64
test-release:
	packaging/arm64-root.sh '$(TEST_ARM64_ROOT)'
	TEST_REQUIRE_TOOLS=1 go test -tags release -count=1 -timeout 60m -run '^TestRelease' $(TESTFLAGS) ./internal/e2e

# These two add to what docs/compatibility.md promises.
surface:
	go test -count=1 -run '^TestSurface' ./internal/compat -record

sample:
	$(if $(NAME),,$(error name it after the release, as in: make sample NAME=v1))
	TEST_REQUIRE_TOOLS=1 unshare --uts sh -c 'hostname node && go test -tags release -count=1 -run ^TestRecordASample ./internal/compat -sample "$(NAME)"'

# The stores' suite is long, and takes its steps one at a time.
race:
	go test -race -count=1 -skip '^TestStoresGiveEqualAnswers$$' $(TESTFLAGS) $(CONCURRENT)

# Go fuzzes one target at a time. A finding does not stop the rest.
fuzz:
	@failed=; \
	for target in $$(grep -ro --include '*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's|/[^/]*:func |:|' | sort | grep -e '$(FUZZ)'); do \
		echo "== $$target"; ran=1; \
		go test -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime '$(FUZZTIME)' -fuzzminimizetime 5s $(TESTFLAGS) "$${target%:*}" || failed="$$failed $$target"; \
	done; \
	[ -n "$$ran" ] || { echo 'No fuzzer matches $(FUZZ)'; exit 1; }; \
	[ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }

soak:
	CGO_ENABLED=0 go run -trimpath ./internal/soak $(SOAKFLAGS)

# The OpenTelemetry Collector that the tests start. Without optimisation it builds sooner.
otelcol:
	cd internal/rig/otelcol && $(GOBUILD) -gcflags 'all=-N -l -dwarf=false' -ldflags '-s -w' -o '$(abspath $(BIN))/otelcol' .

# The linter's cache names files by their path, so one that another checkout filled reports that checkout's findings.
lint: export GOLANGCI_LINT_CACHE ?= $(CURDIR)/out/lint-cache

# Only the agent has files for arm64. For macOS, Go need not optimise the dependencies.
lint:
	golangci-lint run
	go vet ./...
	GOARCH=arm64 go vet ./agent/... ./cmd/sandprof-agent
	GOOS=darwin GOARCH=arm64 go vet -gcflags 'all=-N -l -dwarf=false' ./cmd/sandprof
	ruff check
	ruff format --check
	git ls-files -z '*.py' | xargs -0 mypy
	npm install --no-package-lock --no-audit --no-fund && npm run lint

bench:
	go run ./internal/bench $(BENCHFLAGS)

clean:
	rm -rf bin dist out
