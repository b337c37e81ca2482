PREFIX  ?= /usr/local
GO      ?= go
VERSION ?= $(or $(shell git describe --tags --always --dirty 2>/dev/null),devel)

.PHONY: build install test test-vm lint demo bench clean

build:
	$(GO) build -trimpath -buildvcs=false -ldflags '-s -w -X github.com/muster/muster/agent.version=$(VERSION)' -o bin/muster ./cmd/muster

# install(1) replaces the file rather than writing into it, so a running agent is not disturbed.
install: build
	install -D -m 0755 bin/muster '$(DESTDIR)$(PREFIX)/bin/muster'

test:
	$(GO) test -count=1 -timeout 15m ./...

test-vm:
	$(GO) test -tags vm -count=1 -v -timeout 20m ./internal/e2e/vm

lint:
	$(GO) vet -tags vm ./...
	golangci-lint run

demo: build
	@sh docs/examples/demo.sh bin/muster

bench: build
	@MUSTER_BINARY='$(CURDIR)/bin/muster' $(GO) test -run '^$$' -bench . -benchtime 1x ./internal/e2e

clean:
	rm -rf bin dist .cache
