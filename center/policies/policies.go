// Package policies serves the policy routes, and removes policies when they expire.
package policies

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/seawall-project/seawall/center/api"
	"github.com/seawall-project/seawall/center/store"
	"github.com/seawall-project/seawall/pkg/httpapi"
	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/typed"
	"github.com/seawall-project/seawall/pkg/wire"
	pb "github.com/seawall-project/seawall/proto"
)

const (
	usualPage, largestPage = 100, 10_000
	sweepAtOnce            = 20_000
)

// Lifter removes a policy that the detector made, and tells the detector so.
type Lifter func(p *policy.Policy) (store.Applied, error)

type routes struct {
	store *store.Store
	lift  Lifter
}

// Mount adds the routes and the duty to sweep.
func Mount(a *api.API, s *store.Store, lift Lifter) {
	p := &routes{s, lift}
	a.Handle("POST /v1/policies", p.add)
	a.Handle("GET /v1/policies", p.list)
	a.Handle("GET /v1/policies/{id}", p.get)
	a.Handle("DELETE /v1/policies/{id}", p.remove)
	s.WhileLeading(func(ctx context.Context) { store.Every(ctx, time.Second, p.sweep) })
}

// sweep only tidies: edges stop enforcing an expired policy by themselves.
func (p *routes) sweep() {
	// The delay keeps a removal from overtaking a last-moment renewal.
	if ids := p.store.View().Expired(p.store.Now().Add(-time.Second), sweepAtOnce); len(ids) > 0 {
		_, _ = p.store.Commit(&pb.Change{Remove: wire.FromIDs(ids)}) // the next sweep tries again
	}
}

func (p *routes) add(w http.ResponseWriter, r *http.Request) error {
	var request typed.Request
	if err := httpapi.Decode(r, &request); err != nil {
		return err
	}
	view := p.store.View()
	added, err := request.Policy(typed.Context{
		Now: p.store.Now(), Author: httpapi.Operator(r), Protected: view.Protected(),
		APIKeySecret: wire.Keys.Get(view.Tables, wire.Current).GetApiKeySecret(),
	})
	if err != nil {
		return httpapi.BadRequest("%v", err)
	}
	added.ID = p.store.NewID()
	applied, err := p.store.Commit(&pb.Change{Put: []*pb.Policy{wire.FromPolicy(&added)}})
	if err != nil {
		return err
	}
	w.Header().Set("Location", "/v1/policies/"+added.ID.String())
	return httpapi.Reply(w, http.StatusCreated, Added{added, applied.Version})
}

// Added is the reply to a POST.
type Added struct {
	policy.Policy
	Version uint64 `json:"version"`
}

// Page is some live policies, newest first. Next, as ?after=, asks for the page that follows.
type Page struct {
	Policies []*policy.Policy `json:"policies"`
	Next     *policy.ID       `json:"next"`
	Version  uint64           `json:"version"`
}

func (p *routes) list(w http.ResponseWriter, r *http.Request) error {
	limit, err := httpapi.Count(r, "limit", usualPage, largestPage)
	if err != nil {
		return err
	}
	want, err := parseFilter(r.URL.Query())
	if err != nil {
		return err
	}
	view, now := p.store.View(), p.store.Now()
	page := Page{Policies: []*policy.Policy{}, Version: view.Version.GetIndex()}
	for candidate := range view.Policies(want.after) {
		if !candidate.LiveAt(now) || !want.matches(candidate) {
			continue
		}
		if len(page.Policies) == limit {
			page.Next = &page.Policies[limit-1].ID
			break
		}
		page.Policies = append(page.Policies, candidate)
	}
	return httpapi.Reply(w, http.StatusOK, page)
}

type filter struct {
	after  policy.ID
	ip     netip.Prefix
	action policy.Action
	source policy.Source
}

func parseFilter(query url.Values) (f filter, err error) {
	for name := range query {
		switch text := query.Get(name); name {
		case "limit":
		case "after":
			err = f.after.UnmarshalText([]byte(text))
		case "ip":
			f.ip, err = policy.ParseRange(text)
		case "action":
			err = f.action.UnmarshalText([]byte(text))
		case "source":
			err = f.source.UnmarshalText([]byte(text))
		default:
			return f, httpapi.BadRequest("%q is not a parameter: use limit, after, ip, action or source", name)
		}
		if err != nil {
			return f, httpapi.BadRequest("%s: %v", name, err)
		}
	}
	return f, nil
}

func (f *filter) matches(p *policy.Policy) bool {
	return (!f.ip.IsValid() || f.ip.Overlaps(p.Subject.IP)) && (f.action == 0 || f.action == p.Action) && (f.source == 0 || f.source == p.Source)
}

func notFound(r *http.Request) error {
	return httpapi.Errorf(http.StatusNotFound, "there is no policy %q: it may have expired or been lifted", r.PathValue("id"))
}

func (p *routes) find(r *http.Request) (*policy.Policy, error) {
	var id policy.ID
	if id.UnmarshalText([]byte(r.PathValue("id"))) == nil {
		if found := p.store.View().Policy(id); found != nil && found.LiveAt(p.store.Now()) {
			return found, nil
		}
	}
	return nil, notFound(r)
}

func (p *routes) get(w http.ResponseWriter, r *http.Request) error {
	found, err := p.find(r)
	if err != nil {
		return err
	}
	return httpapi.Reply(w, http.StatusOK, found)
}

func (p *routes) remove(w http.ResponseWriter, r *http.Request) error {
	found, err := p.find(r)
	if err != nil {
		return err
	}
	var applied store.Applied
	if found.Source == policy.Detector {
		applied, err = p.lift(found)
	} else {
		applied, err = p.store.Commit(&pb.Change{Remove: []uint64{uint64(found.ID)}})
	}
	if err != nil {
		return err
	}
	if applied.Removed == 0 {
		return notFound(r)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
