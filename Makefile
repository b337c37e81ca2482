PREFIX     ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
GO         ?= go
OUT        ?= bin
DIST       ?= dist
FAULTS     ?= 40
SEED       ?= 1
FUZZTIME   ?= 10s
CLIENTS    ?= .cache/clients
SLURM      ?= .cache/slurm

# Only the command line overrides this: many environments have a VERSION of their own.
VERSION           := $(shell packaging/version)
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%s)

# go-nvml wraps every function of its library, and the compiler would warn of each deprecated one at every build.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

.PHONY: all build generate install uninstall packages test test-vm test-packages test-clients chaos fuzz lint demo bench bench-all clean

all: build
	rm -rf '$(OUT)/man'
	$(GO) run -trimpath -buildvcs=false ./cmd/muster/internal/manpages '$(OUT)/man' '$(VERSION)' $(SOURCE_DATE_EPOCH)
	for shell in bash zsh fish; do '$(OUT)/muster' completion $$shell >'$(OUT)'/completion.$$shell || exit; done

build:
	$(GO) build -trimpath -buildvcs=false -ldflags '-s -w -X github.com/muster/muster/agent.version=$(VERSION)' -o '$(OUT)/muster' ./cmd/muster

# The eBPF object is committed, so only this needs clang-14, llvm-14 and libbpf-dev.
generate:
	$(GO) generate ./ebpf

prefix = $(DESTDIR)$(PREFIX)
units  = $(prefix)/lib/systemd/system
config = $(DESTDIR)$(SYSCONFDIR)/muster/agent.yaml

# sudo often hides Go; then this installs what "make" has built.
# install(1) replaces a file rather than writing into it, so a running agent is not disturbed.
install: $(if $(shell command -v $(GO)),all)
	@test -d '$(OUT)/man' || { echo '$(GO) is not in PATH: run "make" first, as a user who has it' >&2; exit 1; }
	install -D -m 0755 '$(OUT)/muster' '$(prefix)/bin/muster'
	install -D -m 0755 packaging/systemd/end-tasks '$(prefix)/libexec/muster/end-tasks'
	install -D -m 0644 packaging/systemd/scope.conf '$(units)/muster-.scope.d/shutdown.conf'
	install -m 0644 packaging/systemd/*.service '$(units)'
	sed -i 's|@PREFIX@|$(PREFIX)|; s|@SYSCONFDIR@|$(SYSCONFDIR)|' '$(units)/muster.service' '$(units)/muster-shutdown.service'
	test -e '$(config)' || install -D -m 0600 packaging/agent.yaml '$(config)'
	install -D -m 0644 -t '$(prefix)/share/man/man1' '$(OUT)'/man/*.1
	install -D -m 0644 -t '$(prefix)/share/muster/prometheus' packaging/prometheus/prometheus.yml packaging/prometheus/alerts.yml
	install -D -m 0644 -t '$(prefix)/share/muster/grafana' packaging/grafana/muster.json
	install -D -m 0644 '$(OUT)/completion.bash' '$(prefix)/share/bash-completion/completions/muster'
	install -D -m 0644 '$(OUT)/completion.zsh' '$(prefix)/share/zsh/site-functions/_muster'
	install -D -m 0644 '$(OUT)/completion.fish' '$(prefix)/share/fish/vendor_completions.d/muster.fish'

# The data and the settings stay.
uninstall:
	rm -f '$(prefix)/bin/muster' '$(units)/muster.service' '$(units)/muster-shutdown.service' \
		'$(prefix)/libexec/muster/end-tasks' '$(units)/muster-.scope.d/shutdown.conf' \
		'$(prefix)/share/man/man1/muster.1' '$(prefix)'/share/man/man1/muster-*.1 \
		'$(prefix)/share/bash-completion/completions/muster' '$(prefix)/share/zsh/site-functions/_muster' \
		'$(prefix)/share/fish/vendor_completions.d/muster.fish' '$(prefix)/share/muster/grafana/muster.json' \
		'$(prefix)/share/muster/prometheus/prometheus.yml' '$(prefix)/share/muster/prometheus/alerts.yml'
	rmdir '$(prefix)/libexec/muster' '$(units)/muster-.scope.d' \
		'$(prefix)/share/muster/prometheus' '$(prefix)/share/muster/grafana' '$(prefix)/share/muster' 2>/dev/null || true

packages:
	@echo '$(VERSION)' | grep -Eqx '[0-9][0-9A-Za-z.+~]*' || \
		{ echo 'VERSION $(VERSION) does not suit both deb and rpm: start with a digit, and use only letters, digits and . + ~' >&2; exit 1; }
	rm -rf '$(OUT)/root'
	$(MAKE) install DESTDIR='$(OUT)/root' PREFIX=/usr SYSCONFDIR=/etc
	GO='$(GO)' VERSION='$(VERSION)' SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) packaging/build '$(OUT)/root' '$(DIST)'

test:
	$(GO) test -count=1 -timeout 15m ./...

test-vm:
	$(GO) test -tags vm -count=1 -v -timeout 20m -skip '^TestPackages$$' ./internal/e2e/vm

test-packages:
	$(GO) test -tags vm -count=1 -v -timeout 20m -run '^TestPackages$$' ./internal/e2e/vm

test-clients: build
	internal/e2e/clients/install '$(abspath $(CLIENTS))'
	MUSTER_BINARY='$(abspath $(OUT))/muster' MUSTER_CLIENTS='$(abspath $(CLIENTS))' $(GO) test -tags clients -count=1 -v -timeout 30m ./internal/e2e/clients

chaos:
	$(GO) test -tags chaos -count=1 -v -timeout 0 ./internal/e2e/chaos -args -faults $(FAULTS) -seed $(SEED)

# go test fuzzes one target at a time.
fuzz:
	@grep -rEo --include='*_test.go' --exclude-dir='.?*' '^func Fuzz\w*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target"; \
		$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")" || exit; \
	done

# The linters reopen sources by the paths that caches have recorded, so no entry may come from another checkout.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/lint
lint: export CGO_CPPFLAGS += "-I$(CURDIR)"
lint:
	$(GO) vet -tags vm,chaos,clients ./...
	golangci-lint run
	shellcheck .ci/run docs/images/make.sh internal/e2e/fetch-slurm internal/e2e/testdata/freeze internal/e2e/clients/install internal/e2e/clients/testdata/*.sh packaging/build packaging/copyright packaging/version packaging/systemd/end-tasks packaging/deb/p* packaging/rpm/p*

demo: build
	@sh docs/examples/demo.sh '$(OUT)/muster'

# ROW picks benchmarks by a pattern, as in "make bench ROW=Chain". An empty SLURM leaves the peer out.
slow  = Page|Latency|BusyPool|TenThousandWorkflows
bench = MUSTER_BINARY='$(abspath $(OUT))/muster' MUSTER_SLURM='$(abspath $(SLURM))' $(GO) test -run '^$$' -benchtime 1x -timeout 1h ./internal/e2e

bench: build
	@$(if $(SLURM),internal/e2e/fetch-slurm '$(abspath $(SLURM))')
	@$(bench) $(if $(ROW),-bench '$(ROW)',-bench . -skip '$(slow)')

bench-all: bench
	@$(bench) -bench '$(slow)'
	@$(GO) test -run '^$$' -bench TenThousandWorkflows -benchtime 1x ./internal/workflow
	@$(GO) test -run '^$$' -bench Scrape ./agent/internal/metrics
	@$(GO) test -p 1 -run '^$$' -bench 'Sample1000|Watch|Measure1000' -benchtime 1x ./ebpf ./agent/internal/runner

clean:
	rm -rf bin dist .cache
