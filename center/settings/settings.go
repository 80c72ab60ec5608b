// Package settings serves what the whole fleet is set to: its rules, its off switch and its keys.
package settings

import (
	"time"

	"github.com/seawall-project/seawall/center/api"
	"github.com/seawall-project/seawall/center/store"
	"github.com/seawall-project/seawall/pkg/wire"
	pb "github.com/seawall-project/seawall/proto"
)

type routes struct{ store *store.Store }

// Mount adds the routes.
func Mount(a *api.API, s *store.Store) {
	r := &routes{s}
	a.Handle("GET /v1/rules", r.getRules)
	a.Handle("PUT /v1/rules", r.putRules)
	a.Handle("GET /v1/rules/versions", r.listRules)
	a.Handle("POST /v1/rules/rollback", r.rollBack)
	a.Handle("GET /v1/bypass", r.getBypass)
	a.Handle("POST /v1/bypass", r.setBypass)
	a.Handle("POST /v1/keys/rotate", r.rotateKeys)
}

// First returns the rows of a new cluster.
func First(rulesSource []byte, now time.Time) []*pb.Entry {
	keys := &pb.Keys{Signing: []*pb.SigningKey{{Secret: newSecret()}}, ApiKeySecret: newSecret()}
	return append(nextRules(nil, &pb.RulesVersion{Source: rulesSource, Author: "init", Applied: now.UnixNano()}), wire.Keys.Put(wire.Current, keys))
}
