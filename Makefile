RELEASE ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo development)

.PHONY: build
build:
	CGO_ENABLED=0 go build -ldflags "-X github.com/seawall-project/seawall/pkg/release.Name=$(RELEASE)" -o bin/seawall ./cmd/seawall
