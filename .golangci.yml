version: "2"

run:
  build-tags: [faults]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoinits
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        proto:
          files: ["${base-path}/proto/**"]
          deny:
            - {pkg: github.com/seawall-project/seawall, desc: proto imports nothing of ours}
        bpf:
          files: ["${base-path}/bpf/**", "!$test"]
          deny:
            - {pkg: github.com/seawall-project/seawall, desc: bpf imports nothing of ours}
        pkg:
          files: ["${base-path}/pkg/**"]
          deny:
            - {pkg: github.com/seawall-project/seawall/edge, desc: pkg may import only proto}
            - {pkg: github.com/seawall-project/seawall/center, desc: pkg may import only proto}
            - {pkg: github.com/seawall-project/seawall/bpf, desc: pkg may import only proto}
            - {pkg: github.com/seawall-project/seawall/cmd, desc: pkg may import only proto}
        edge:
          files: ["${base-path}/edge/**"]
          deny:
            - {pkg: github.com/seawall-project/seawall/center, desc: edge and center never import each other}
            - {pkg: github.com/seawall-project/seawall/cmd, desc: what needs both sides lives under cmd}
        center:
          files: ["${base-path}/center/**"]
          deny:
            - {pkg: github.com/seawall-project/seawall/edge, desc: edge and center never import each other}
            - {pkg: github.com/seawall-project/seawall/bpf, desc: center may import only pkg and proto}
            - {pkg: github.com/seawall-project/seawall/cmd, desc: what needs both sides lives under cmd}
        gate:
          files: ["${base-path}/edge/gate/**", "!$test"]
          deny:
            - {pkg: net/http, desc: the gate knows no HTTP library}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/seawall-project/seawall]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
