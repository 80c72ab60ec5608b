version: v2
plugins:
  - local: protoc-gen-go
    out: proto
    opt: module=github.com/seawall-project/seawall/proto
  - local: protoc-gen-go-grpc
    out: proto
    opt: module=github.com/seawall-project/seawall/proto
